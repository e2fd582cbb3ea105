"""Image files that Pillow writes, for the tests of this folder."""

import functools
import io

import numpy as np

import rapidrec as rr
from conftest import peer
from support import example

# The mode, the format, and the options for saving.
FORMS = {
    "baseline": ("RGB", "JPEG", {}),
    "444": ("RGB", "JPEG", {"subsampling": 0}),
    "422": ("RGB", "JPEG", {"subsampling": 1}),
    "progressive": ("RGB", "JPEG", {"progressive": True}),
    "restarts": ("RGB", "JPEG", {"restart_marker_rows": 1}),
    "stored as RGB": ("RGB", "JPEG", {"keep_rgb": True}),
    "grey JPEG": ("L", "JPEG", {}),
    "CMYK": ("CMYK", "JPEG", {}),
    "PNG": ("RGB", "PNG", {}),
    "grey PNG": ("L", "PNG", {}),
    "one bit": ("1", "PNG", {}),
    "palette": ("P", "PNG", {}),
    "palette with alpha": ("P", "PNG", {"transparency": 40}),
    "grey with alpha": ("LA", "PNG", {}),
    "alpha": ("RGBA", "PNG", {}),
    "BMP": ("RGB", "BMP", {}),
    "grey BMP": ("L", "BMP", {}),
    "one bit BMP": ("1", "BMP", {}),
    "palette BMP": ("P", "BMP", {}),
    "BMP of 32 bits": ("RGBA", "BMP", {}),
    "GIF": ("P", "GIF", {}),
    "grey GIF": ("L", "GIF", {"interlace": False}),
    "transparent GIF": ("P", "GIF", {"transparency": 40}),
    "WebP": ("RGB", "WEBP", {}),
    "WebP with alpha": ("RGBA", "WEBP", {}),
    "lossless WebP": ("RGB", "WEBP", {"lossless": True}),
    "lossless WebP with alpha": ("RGBA", "WEBP", {"lossless": True}),
}


@functools.cache
def photo_of(width=301, height=203):
    """Smooth shapes with some grain. No block divides the default size."""
    pil, rng = peer("PIL.Image"), np.random.default_rng(0)
    smooth = pil.fromarray(rng.integers(0, 256, (12, 16, 3), dtype="uint8")).resize(
        (width, height), pil.BICUBIC
    )
    grain = rng.normal(0, 6, (height, width, 3))
    return pil.fromarray((np.asarray(smooth) + grain).clip(0, 255).astype("uint8"))


def mask_of(classes):
    """A palette image whose colours differ from its indices."""
    mask = peer("PIL.Image").fromarray(np.uint8(classes))
    mask.putpalette(np.random.default_rng(0).bytes(768))
    return mask


def encoded(image, format, **options):
    image.save(stored := io.BytesIO(), format, **options)
    return stored.getvalue()


def in_form(photo, form):
    mode, format, options = FORMS[form]
    image = photo.convert(mode)
    if mode.endswith("A"):
        image.putalpha(photo.getchannel(1))
    return encoded(image, format, **options)


def opened(stored):
    return peer("PIL.Image").open(io.BytesIO(stored))


def decoded(stored, spec):
    return rr.parse([example(image=stored)], {"image": spec})["image"][0]


def distance(ours, theirs):
    theirs = np.atleast_3d(theirs)
    assert ours.shape == theirs.shape
    return np.abs(ours.astype(float) - theirs).mean()
