"""Each operation gives TensorFlow's values, dtype and shape. Each line below is one case."""
# ruff: noqa: E501

import io

import numpy as np
import pytest
from comparison import assert_close, plain

import rapidrec as rr
from conftest import peer
from rapidrec import compat
from rapidrec.compat import _math

RNG = np.random.default_rng(0)
ARRAYS = {
    "f": RNG.normal(size=(2, 3, 4)).astype("float32"),
    "i": RNG.integers(-9, 9, (3, 4), "int32"),
    "n": np.array([2, 0, 3]),
    "u": RNG.integers(0, 256, (7, 10, 3), "uint8"),
    "images": RNG.random((2, 9, 6, 3), "float32"),
    "s": np.array([b"a b", b"", b" C,d\xc3\xa9 "], object),
}
EXACT = """
[u / 2, 2 / (u // 2 + 1), u / (u // 2 + 1), i / 2, n / 2, 6 / (n + 1), i // 2, i % 3, 7 - i, i**2, u * 2]
[i + np.int64(1), np.int64(2) * i, f * np.float64(2), np.float64(2) - f, np.ones(4) + f, i + [1, 2, 3, 4]]
[f[0, 0, 0] / 3, i[0, 0] + 1, f + 1, s + "x", "x" + s[0], tf.cast(u, tf.int16) / 7, tf.cast(f, tf.half) * 0.5]
[tf.shape(f), tf.shape(s[0]), tf.shape(f, tf.int64), tf.size(f), tf.size(3), tf.rank(i), tf.shape(f)[1:]]
[tf.stack([i, i], 1), tf.stack([n[0], 5]), tf.stack([1, 2]), tf.stack([s, s]), tf.unstack(i, axis=1), tf.stack([f[0, 0, 0], 2])]
[tf.concat([f, f], -1), tf.concat([[7], n], 0), tf.concat([[1], [2]], 0), tf.concat([s, ["x"]], 0)]
[tf.split(i, 2, 1), tf.split(f, [1, -1], axis=1), tf.reshape(f, [tf.shape(f)[0], -1]), tf.convert_to_tensor([i[0, 0], 3])]
[tf.expand_dims(i, -1), tf.expand_dims(3.5, 0), tf.squeeze(f[:1, :1]), tf.squeeze(f[:1, :1], [1]), i[:, tf.newaxis]]
[tf.transpose(f), tf.transpose(f, [1, 0, 2]), tf.reverse(f, [0, 2]), tf.tile(i, [2, 1]), tf.repeat(n, n), tf.repeat(i, 2, 1)]
[tf.range(3), tf.range(n[2]), tf.range(9, 2, -3), tf.range(0, 1, 0.25), tf.range(3, dtype=tf.float32), tf.range(0)]
[tf.gather(i, [2, 0]), tf.gather(f, [[1], [0]], axis=-1), tf.gather(s, 2), tf.gather(i, n, batch_dims=1)]
[tf.gather_nd(f, [[1, 2], [0, 0]]), tf.gather_nd(i, [1, 2]), tf.boolean_mask(i, n > 0), tf.boolean_mask(f, n > 0, 1)]
[tf.pad(i, [[1, 0], [0, 2]]), tf.pad(n, [[2, 1]], "REFLECT"), tf.pad(n, [[2, 1]], "symmetric"), tf.pad(s, [[1, 0]], constant_values="")]
[tf.pad(f, [[0, 0], [1, 1], [0, 0]], constant_values=-1), tf.slice(f, [1, 1, 0], [1, -1, 2]), tf.broadcast_to(n, [2, 3])]
[tf.one_hot(n, 3), tf.one_hot(i, 4, axis=0), tf.one_hot(1, 3, 5, -1), tf.one_hot(n, tf.size(n), dtype=tf.uint8)]
[tf.where(i > 0), tf.where(i > 0, i, 0), tf.where(f > 0, 1.0, 0.0), tf.where(n > 0, 1, n), tf.where(n > 0, s, "-")]
[tf.compat.v1.where(n > 0, i, -i), tf.cond(n[0] > 1, lambda: 1, lambda: 2) + n[0].numpy().astype("i4") * i[0, 0]]
[tf.cond(n[0] > 9, lambda: (i, f), lambda: (-i, f)), tf.map_fn(lambda row: row * 2, i), tf.identity(i)]
[tf.clip_by_value(f, -0.5, 1), tf.clip_by_value(i, 0, 3), tf.maximum(i, 0), tf.minimum(2, 3), tf.maximum(0.0, f)]
[tf.zeros([2, 1]), tf.zeros(2, tf.string), tf.ones((), tf.int64), tf.zeros_like(i), tf.ones_like(u, tf.bool), tf.fill([2], 7)]
[tf.sequence_mask(n), tf.sequence_mask([[1], [2]], 3, tf.float32), tf.sequence_mask(2, 3), tf.sort(i, 0, "DESCENDING")]
[tf.bitcast(f, tf.int32), tf.bitcast(i, tf.uint8), tf.bitcast(i[:, :2], tf.int64), tf.bitcast(n[0], tf.float64)]
[tf.argmax(i), tf.argmax(f, -1, tf.int32), tf.argmin(n), tf.math.count_nonzero(i), tf.math.count_nonzero(s), tf.matmul(i, i, True)]
[tf.cumsum(n), tf.cumsum(i, 1, True, True), tf.reduce_all(i > -9), tf.reduce_any(i > 7, 0), tf.reduce_max(f[:0]), tf.reduce_sum([1, 2])]
[tf.logical_and(i > 0, i < 5), tf.logical_or(i > 0, False), tf.logical_not(i > 0), tf.equal(s, ""), tf.round([0.5, 1.5, 2.6])]
[tf.saturate_cast(f * 200, tf.uint8), tf.saturate_cast(i * 99, tf.int8), tf.ensure_shape(i, [None, 4]), tf.dtypes.cast(i, tf.bool)]
[tf.TensorShape([None, 2]).as_list(), f.get_shape().ndims, f.shape[1:].num_elements(), list(f.shape[:1] + [5]), tf.uint8.max]
[tf.int32.is_integer, tf.float16.is_floating, tf.int64.size, tf.as_dtype("int8").min, tf.is_tensor(i), isinstance(i, tf.Tensor)]
tf.sparse.to_dense(tf.SparseTensor([[0, 1], [2, 0]], [1.5, 2], [3, 2]), -1)
[tf.ragged.constant([[1, 2], []]), tf.ragged.constant([[["a"]], [[], ["b"]]]), tf.ragged.constant([[1], [2, 3]]).to_tensor(9, shape=[None, 3])]
[tf.compat.v1.to_int32(f), tf.compat.v1.to_int64(i), tf.compat.v1.to_float(n), tf.compat.v1.div(i, 2), tf.compat.v1.div(f, 2)]
[tf.py_function(lambda x, y: x + y, [i, 1], tf.int32), tf.py_function(lambda x: (x.numpy().upper(), 2), [s[0]], [tf.string, tf.int64])]
[tf.numpy_function(lambda x: x.astype("f8"), [i], tf.float64), tf.py_function(Tout=tf.int32)(lambda x: -x)(i), tf.function(lambda x: -x)(i)]
[tf.strings.length(s), tf.strings.split(s), tf.strings.split(s[2], ","), tf.strings.join([s, "z"], "-"), tf.strings.strip(s), tf.strings.lower(s)]
[tf.strings.to_number(["1.5", " -2e3"]), tf.strings.to_number("7", tf.int64), tf.strings.regex_replace(s, r"(\\w) ", r"\\1_")]
[tf.compat.as_bytes("é"), tf.compat.as_text(b"a"), tf.compat.as_str("b"), tf.executing_eagerly()]
tf.io.decode_csv(['1,"a,""b",', 'NA,,2.5'], [[7], ["-"], 0.5], na_value="NA")
tf.io.decode_csv('x;"é;3', [tf.constant([], tf.string), tf.constant([0], tf.int64)], ";", False, select_cols=[1, 2])
[getattr(tf.image, name)(x) for name in ("flip_left_right", "flip_up_down", "transpose", "rot90") for x in (u, images)]
[tf.image.rot90(u, k) for k in (0, 2, 3, -1)] + [tf.image.central_crop(u, share) for share in (0.1, 0.5, 0.875, 1.0)]
[tf.image.crop_to_bounding_box(images, 1, 2, 3, 4), tf.image.pad_to_bounding_box(u, 1, 2, 9, 12), tf.image.random_crop(u, [7, 10, 3])]
[tf.image.resize_with_crop_or_pad(u, *size) for size in [(4, 13), (10, 5), (7, 10)]] + [tf.image.grayscale_to_rgb(u[..., :1])]
[tf.image.convert_image_dtype(x, to) for x in (u, images, tf.cast(u, tf.int16) * 99) for to in (tf.uint8, tf.uint16, tf.float32, tf.float64)]
[tf.image.convert_image_dtype(f, tf.uint8, saturate=True), tf.image.adjust_brightness(u, 0.3), tf.image.adjust_brightness(images, -0.5)]
[tf.compat.v1.image.resize(u, [5, 23], tf.compat.v1.image.ResizeMethod.NEAREST_NEIGHBOR, corners) for corners in (False, True)]
[tf.image.decode_png(tf.image.encode_png(x), dtype=x.dtype) for x in (u, u[..., :1], tf.cast(u, tf.uint16) * 200)]
""".strip().splitlines()
CLOSE = """
[tf.image.resize_with_pad(x, *size) for x in (u, images) for size in [(5, 5), (20, 11), (3, 30)]]
[tf.image.resize(images, size, tf.image.ResizeMethod.AREA) for size in [(4, 4), (11, 13)]]
[tf.compat.v1.image.resize_images(u, [5, 23]), tf.compat.v1.image.resize_bilinear(images, [4, 9], True)]
[tf.image.adjust_contrast(images, 1.7), tf.image.per_image_standardization(u), tf.image.rgb_to_grayscale(images)]
[tf.image.adjust_saturation(images, k) for k in (0, 0.4, 3)] + [tf.image.adjust_hue(images, k) for k in (-0.4, 0.1)]
[tf.math.reduce_std(f), tf.math.reduce_variance(f, 1), tf.math.divide_no_nan(f[0, :, 0], tf.cast(n, tf.float32))]
""".strip().splitlines()
# Floats that differ in their last bit may be rounded to neighbouring pixels.
WITHIN_ONE = """
[tf.image.adjust_contrast(u, 1.7), tf.image.adjust_saturation(u, 2.0), tf.image.adjust_hue(u, 0.2)]
tf.image.rgb_to_grayscale(u)
""".strip().splitlines()
UNARY = (
    "abs negative sign square sqrt rsqrt exp log log1p sin cos tanh sigmoid floor ceil round is_nan is_inf"
)
BINARY = (
    "add subtract multiply divide truediv floordiv mod maximum minimum equal not_equal less less_equal "
    "greater"
)
CLOSE += [f"[tf.math.{name}(x) for x in (tf.abs(f) * 3, 2.5)]" for name in [*UNARY.split(), "is_finite"]]
CLOSE += [
    f"[tf.math.{name}(*pair) for pair in [(f, 2), (3, i * i + 1), (u, 7), (7, 2), (f, f[0] + 9)]]"
    for name in [*BINARY.split(), "greater_equal", "floormod"]
]
CLOSE += ["[tf.pow(f, 2), tf.pow(2, n), tf.math.round(i), tf.math.abs(i)]"]
CLOSE += [
    f"[tf.reduce_{name}(x, *rest) for x in (f, i) for rest in [(), (0,), ([0, -1], True)]]"
    for name in ("sum", "prod", "mean", "max", "min")
]


def run(module, code):
    return eval(
        code, {"tf": module, "np": np} | {name: module.constant(array) for name, array in ARRAYS.items()}
    )


@pytest.mark.parametrize("code", EXACT)
def test_exactly(tf, code):
    ours, theirs = run(compat, code), run(tf, code)
    for pair in zip(ours, theirs, strict=True) if isinstance(theirs, list) else [(ours, theirs)]:
        assert plain(pair[0]) == plain(pair[1])


@pytest.mark.parametrize(
    ("code", "tolerance"), [(each, 1e-4) for each in CLOSE] + [(each, 1) for each in WITHIN_ONE]
)
def test_closely(tf, code, tolerance):
    assert_close(run(compat, code), run(tf, code), tolerance)


def test_every_operation_of_math_has_a_case():
    cases = " ".join(EXACT + CLOSE)
    assert [name for name in compat.math.__all__ if f".{name}(" not in cases and hasattr(_math, name)] == []


@pytest.mark.parametrize(
    "code",
    [
        "tf.gather(n, -1)",
        "tf.gather_nd(i, [[3, 0]])",
        "tf.slice(n, [2], [2])",
        "tf.tile(i, [2])",
        "tf.range(3, 1)",
        "tf.pad(n, [[-1, 0]])",
        "tf.split(n, [1, 1])",
        "tf.bitcast(u, tf.int64)",
        "tf.ensure_shape(n, [2])",
        "tf.strings.to_number('1.5', tf.int32)",
        "tf.io.decode_csv('1,', [0, tf.constant([], tf.int32)])",
        "tf.io.decode_csv('1,2,3', [0, 0])",
        "tf.image.decode_jpeg(b'not an image')",
        "tf.image.random_crop(u, [8, 8, 3])",
    ],
)
def test_what_tensorflow_refuses(tf, code):
    with pytest.raises((tf.errors.InvalidArgumentError, ValueError)):
        run(tf, code)
    with pytest.raises(compat.errors.InvalidArgumentError):
        run(compat, code)


def test_integers_with_python_floats_give_float32():
    results = run(compat, "[u / 255.0, u * 0.5, 1.0 - u, i * 0.5, u / 256, n * 0.5]")
    assert [each.dtype.name for each in results] == ["float32"] * 5 + ["float64"]
    assert results[4].numpy().tolist() == (ARRAYS["u"] / 256).tolist()


def test_numpy_gives_a_copy():
    tensor = compat.constant([1, 2])
    dataset = compat.data.Dataset.from_tensors(tensor)
    tensor.numpy()[0] = next(dataset.as_numpy_iterator())[1] = 9
    assert tensor.numpy().tolist() == [1, 2]


@pytest.mark.parametrize(
    "options", [{}, {"quality": 50, "chroma_downsampling": False}, {"progressive": True}]
)
def test_encode_jpeg(tf, options):
    pillow = peer("PIL.Image")
    smooth = np.asarray(pillow.fromarray(ARRAYS["u"]).resize((80, 64)))
    ours, theirs = (
        pillow.open(io.BytesIO(each.io.encode_jpeg(smooth, **options).numpy())) for each in (compat, tf)
    )
    assert ours.quantization == theirs.quantization and ours.layer == theirs.layer
    assert np.abs(np.asarray(ours, float) - np.asarray(theirs)).mean() < 1.5


@pytest.mark.parametrize(
    "code",
    [
        "tf.random.uniform([4000], -2, 5)",
        "tf.random.uniform([4000], 3, 7, tf.int64)",
        "tf.random.normal([4000], 1, 2)",
        "tf.stack([tf.random.shuffle(n)[0] for _ in range(2000)])",
        "tf.image.random_flip_left_right(tf.tile(images[:1], [2000, 1, 1, 1]))[:, 0, 0, 0]",
        "tf.image.random_flip_up_down(tf.tile(images[:1], [2000, 1, 1, 1]))[:, 0, 0, 0]",
        "tf.stack([tf.image.random_crop(tf.range(9), [3])[0] for _ in range(1000)])",
        "tf.stack([tf.image.random_brightness(images[0], 0.4)[0, 0, 0] for _ in range(1000)])",
        "tf.stack([tf.image.random_contrast(images[0], 0.5, 2)[0, 0, 0] for _ in range(1000)])",
        "tf.stack([tf.image.random_saturation(images[0], 0.1, 1)[0, 0, 1] for _ in range(1000)])",
        "tf.stack([tf.image.random_hue(images[0], 0.3)[0, 0, 1] for _ in range(1000)])",
    ],
)
def test_random_operations_have_tensorflows_distributions(tf, code):
    compat.random.set_seed(0), tf.random.set_seed(0)
    ours, theirs = run(compat, code).numpy(), run(tf, code).numpy()
    compat.random.set_seed(None), tf.random.set_seed(None)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert [ours.mean(), ours.std()] == pytest.approx(
        [theirs.mean(), theirs.std()], abs=0.2 * float(theirs.std()) + 1e-6
    )


def test_operations_that_share_a_seed_agree():
    def flip(image):
        return compat.image.random_flip_left_right(image, seed=3)

    pairs = (
        compat.data.Dataset.from_tensors(ARRAYS["u"])
        .repeat(40)
        .map(lambda image: (flip(image), flip(image[..., :1])))
    )
    corners = [(image[0, 0, 0], mask[0, 0, 0]) for image, mask in pairs.as_numpy_iterator()]
    assert all(image == mask for image, mask in corners) and len(set(corners)) == 2


def test_errors_are_rapidrecs():
    assert (compat.errors.DataLossError, compat.errors.NotFoundError) == (
        rr.CorruptRecordError,
        FileNotFoundError,
    )
    with pytest.raises(compat.errors.OpError):
        compat.io.read_file("/absent")
