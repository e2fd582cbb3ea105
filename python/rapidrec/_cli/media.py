"""Chooses the spec that keeps the values of a feature's images or WAV files."""

import itertools
import re
from dataclasses import dataclass, field

from .. import _native
from .._schema.image import Image
from .._schema.media import Audio

# Comparing palettes takes quadratic time, and this many that differ already show that they are no classes.
_MAX_PALETTES = 64
_MASK_KEY = re.compile("mask|seg|label|class|annot|trimap", re.IGNORECASE)


@dataclass
class MediaHeaders:
    """What the headers of a feature's values say."""

    channels: set[int] = field(default_factory=set)
    has_16_bits: bool = False
    has_true_color: bool = False
    palettes: set[bytes] = field(default_factory=set)
    has_only_wavs: bool = True
    wavs: set[tuple[int, int, int, bool]] = field(default_factory=set)

    def add(self, strings: _native.Strings) -> None:
        wavs = _native.wav_headers(strings)
        self.has_only_wavs &= None not in wavs
        self.wavs.update(filter(None, wavs))
        for channels, has_16_bits, palette in _native.image_headers(strings):
            self.channels.add(channels)
            self.has_16_bits |= has_16_bits
            self.has_true_color |= palette is None and channels > 1
            if palette is not None and len(self.palettes) < _MAX_PALETTES:
                self.palettes.add(palette)

    def image_spec(self, key: str, formats: set[str]) -> Image:
        dtype = "uint16" if self.has_16_bits else "uint8"
        if self._are_masks(key, formats):
            return Image(dtype=dtype, palette="indices")
        if self.channels & {2, 4}:
            return Image(channels=4, dtype=dtype)
        # Photos are grey now and then, so only a feature of depth maps or masks is given one channel.
        is_grey = self.channels == {1} and (self.has_16_bits or _MASK_KEY.search(key))
        return Image(channels=1 if is_grey else 3, dtype=dtype)

    def _are_masks(self, key: str, formats: set[str]) -> bool:
        """Masks share one palette, while an image that was reduced to few colours has its own."""
        if not self.palettes or self.has_true_color or "JPEG" in formats:
            return False
        pairs = itertools.combinations(sorted(self.palettes, key=len), 2)
        is_shared = formats == {"PNG"} and all(longer.startswith(shorter) for shorter, longer in pairs)
        return is_shared or bool(_MASK_KEY.search(key))

    def audio_spec(self) -> Audio:
        """float32 holds up to 24 bits exactly."""
        widest = {(bits, is_float) for _, _, bits, is_float in self.wavs}
        return Audio("float64" if widest & {(32, False), (64, True)} else "float32")

    def audio_facts(self) -> dict[str, list[int]]:
        return {
            name: sorted({wav[place] for wav in self.wavs})
            for place, name in enumerate(("channels", "sample_rates", "bits"))
        }
