"""Preprocessing that is compiled in, and PNG, JPEG and labels in `tensorc run`."""

import json
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from support import DIGITS, EXAMPLES, Net, assert_close, reference

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
NORMALIZED = "--pixel-mean=0.485,0.456,0.406", "--pixel-std=[0.229, 0.224, 0.225]"


def pixels_of(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, "u1")


@pytest.mark.parametrize(
    "flags, channels",
    [
        ("--pixels=rgb", [0, 1, 2]),
        ("--pixels=bgra", [2, 1, 0]),
        ("--pixels=rgba --model-channels=bgr", [2, 1, 0]),
        ("--pixels=gray", [0, 0, 0]),
    ],
)
def test_a_padded_convolution_sees_what_numpy_would_give_it(work, flags, channels):
    net = Net()
    x = net.input(2, 3, 9, 11, names={0: "batch", 3: "width"})
    model = net.model(net.Conv(x, net.normal(16, 3, 3, 3), pads=[1] * 4))
    order = flags.split()[0].removeprefix("--pixels=")
    pixels = pixels_of(2, 9, 11, 1 if order == "gray" else len(order))
    floats = ((pixels[..., channels] / 255 - MEAN) / STD).transpose(0, 3, 1, 2).astype("f4")
    for level in "-O0", "-O2":
        results = work.load(model, level, *flags.split(), *NORMALIZED).run(x0=pixels)
        assert_close(results, reference(model, {x: floats}))


def test_channels_last_gray_and_a_choice_of_inputs(work):
    net = Net()
    model = net.model(net.Mul(net.input(1, 5, 6, 1), net.input(1, 5, 6, 3)))
    flags = "--pixels=bgr", "--pixel-scale=1/2", "--pixel-mean=100"
    assert "--pixel-inputs" in work.tensorc(work.save(model), *flags, "-o", "m.so", status=1).stderr
    pixels = pixels_of(1, 5, 6, 3)
    gray = (pixels @ [[0.114], [0.587], [0.299]] / 2 - 100).astype("f4")
    results = work.load(model, *flags, "--pixel-inputs=x0").run(pixels, net.feeds["x1"])
    assert_close(results, reference(model, net.feeds | {"x0": gray}))


@pytest.mark.parametrize("kind, scale, zero", [("i8", 0.017, -14), ("u8", 1 / 128, 128)])
def test_a_quantised_input_gets_the_nearest_numbers(work, kind, scale, zero):
    model = f"input %x: {kind}[1, 9, 11, 3] quantized({scale}, {zero}) %y = Identity(%x) output %y"
    session, pixels = work.load(model, "--pixels=rgb", *NORMALIZED), pixels_of(1, 9, 11, 3)
    (stored,) = session.run(pixels)
    limits = np.iinfo(stored.dtype)
    exact = ((pixels / 255 - MEAN) / STD / scale + zero).clip(limits.min, limits.max)
    assert abs(stored - exact).max() < 0.5001 and "scale" not in session.inputs[0]


def test_plain_bytes_are_only_put_in_order(work):
    model = work.save("input %x: u8[1, 3, 20, 30] %y = Identity(%x) output %y")
    pixels = pixels_of(1, 20, 30, 4)
    (planes,) = work.load(model, "--pixels=bgra").run(pixels)
    np.testing.assert_array_equal(planes, pixels[..., 2::-1].transpose(0, 3, 1, 2))
    refusal = work.tensorc(model, "--pixels=rgb", "--pixel-scale=1", "-o", "m.so", status=1)
    assert "takes bytes as they are" in refusal.stderr


def test_three_numbers_as_people_write_them(work):
    model = work.save("input %x: f32[1, 3, 4, 4] output %x")
    (work / "c.toml").write_text(
        'pixels = "RGB"\npixel-mean = [0.485, 0.456, 0.406]\npixel-std = [0.229, 0.224, 0.225]'
    )
    spaced = "--pixels", "rgb", "--pixel-mean", *MEAN, "--pixel-std", *STD
    texts = {
        work.tensorc(*flags, model, "--emit=graph", "-o", "-").stdout
        for flags in [("--pixels=rgb", *NORMALIZED), ("--config=c.toml",), spaced]
    }
    assert len(texts) == 1


def test_a_stage_remembers_the_preprocessing(work):
    work.tensorc(DIGITS, "--pixels=bgr", "-o", "m.graph")
    work.tensorc("m.graph", "--pixels=bgr", "-o", "libm.so")
    about = json.loads(work.tensorc("inspect", "libm.so", "--json").stdout)
    assert about["pixels"] == "bgr" and about["signature"]["inputs"][0]["shape"][1:] == [8, 8, 3]
    refusal = work.tensorc("m.graph", "--pixels=rgb", "-o", "libm.so", status=2)
    assert "can no longer change" in refusal.stderr


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--pixel-mean=0.5", "go with --pixels"),
        ("--pixels=rgb --pixel-mean=127.5", "add --pixel-scale 1"),
        ("--pixels=rgb --pixel-std=255", "add --pixel-scale 1"),
        ("--pixels=rgb --pixel-std=0", "cannot be zero"),
        ("--pixels=rgb --pixel-std=1,2", "one number, or three"),
        ("--pixels=rgb --pixel-scale=1/0", "'1/0' is not one"),
        ("--pixels=rgb --pixel-std=1,1,1", "has one channel"),
        ("--pixels=rgb --pixel-inputs=x", "the inputs are image"),
    ],
)
def test_bad_flags(work, flags, message):
    done = work.tensorc(DIGITS, *flags.split(), "-o", "m.so", status=None)
    assert done.returncode in (1, 2) and message in done.stderr


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def interlaced_png(rgb16):
    """Pillow cannot write one."""
    passes = (0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)
    rows = [row for x, y, dx, dy in [*passes, (0, 1, 1, 2)] for row in rgb16[y::dy, x::dx]]
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">II5B", *rgb16.shape[1::-1], 16, 2, 0, 0, 1))
        + chunk(b"IDAT", zlib.compress(b"".join(b"\0" + r.astype(">u2").tobytes() for r in rows)))
        + chunk(b"IEND", b"")
    )


def as_read(work, library, name):
    work.tensorc("run", library, "-i", name, "-o", "out.npy")
    return np.load(work / "out.npy")[0].astype(int)


def test_files_are_read_as_pillow_reads_them(work):
    library = work.compile("input %x: u8[1, H, W, 3] %y = Identity(%x) output %y")
    picture = Image.fromarray(pixels_of(21, 34, 4))
    names = []
    for mode, kind in [*((m, "png") for m in ["RGBA", "RGB", "L", "LA", "P", "1"]), ("L", "jpg")]:
        names.append(f"{mode}.{kind}")
        picture.convert("RGB" if mode == "P" else mode).convert(mode).save(work / names[-1])
    for turn in range(1, 9):
        tags = Image.Exif()
        tags[ExifTags.Base.Orientation] = turn
        names.append(f"{turn}.jpg")
        picture.convert("RGB").save(work / names[-1], exif=tags, progressive=turn == 2)
    names += "turned.png", "gamma.png", "cmyk.JPEG"
    picture.save(work / "turned.png", exif=tags)
    plain = (work / "RGB.png").read_bytes()
    linear = chunk(b"gAMA", struct.pack(">I", 100_000))
    (work / "gamma.png").write_bytes(plain[:33] + linear + plain[33:])
    Image.frombytes("CMYK", picture.size, picture.tobytes()).save(work / "cmyk.JPEG")
    for name in names:
        wanted = np.array(ImageOps.exif_transpose(Image.open(work / name)).convert("RGB"))
        # The standard lets two JPEG decoders differ by a step or two.
        assert abs(as_read(work, library, name) - wanted).max() <= 2 * ("png" not in name), name
    deep = pixels_of(5, 6)
    Image.fromarray(deep.astype("u2") * 257).save(work / "deep.png")
    np.testing.assert_array_equal(as_read(work, library, "deep.png")[..., 0], deep)
    deep = pixels_of(13, 19, 3)
    (work / "deep.png").write_bytes(interlaced_png(deep.astype("u2") * 257))
    np.testing.assert_array_equal(as_read(work, library, "deep.png"), deep)


def test_a_jpeg_with_a_cameras_slip_is_read_unless_it_is_cut_short(work):
    library = work.compile("input %x: u8[1, H, W, 3] output %x")
    Image.fromarray(pixels_of(64, 64, 3)).save(work / "a.jpg")
    jpeg, wanted = (work / "a.jpg").read_bytes(), as_read(work, library, "a.jpg")
    scan = jpeg.index(b"\xff\xda")
    padded = jpeg[:scan] + b"\0\0" + jpeg[scan:]
    with_no_last_coefficient = jpeg[: scan + 12] + b"\0" + jpeg[scan + 13 :]
    for contents in padded, with_no_last_coefficient + b"trailer":
        (work / "b.jpg").write_bytes(contents)
        assert "b.jpg: warning: " in work.tensorc("run", library, "-i", "b.jpg").stderr
        np.testing.assert_array_equal(as_read(work, library, "b.jpg"), wanted)
        (work / "b.jpg").write_bytes(contents[:1500])
        assert "ends too early" in work.tensorc("run", library, "-i", "b.jpg", status=1).stderr
        (work / "b.jpg").write_bytes(contents[:1500] + contents[1000:])
        assert "damaged" in work.tensorc("run", library, "-i", "b.jpg", status=1).stderr
    Image.open(work / "a.jpg").save(work / "c.jpg", progressive=True)
    jpeg = (work / "c.jpg").read_bytes()
    (work / "c.jpg").write_bytes(jpeg[:20] + b"\0\0" + jpeg[20 : jpeg.rindex(b"\xff\xc4") + 24])
    assert "cut short" in work.tensorc("run", library, "-i", "c.jpg", status=1).stderr


def test_a_jpegs_orientation_may_follow_its_tables(work):
    library = work.compile("input %x: u8[1, H, W, 3] output %x")
    Image.fromarray(pixels_of(16, 32, 3)).save(work / "a.jpg")
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = 3
    segment = b"\xff\xe1" + (len(tags.tobytes()) + 2).to_bytes(2) + tags.tobytes()
    jpeg = (work / "a.jpg").read_bytes()
    scan = jpeg.index(b"\xff\xda")
    (work / "b.jpg").write_bytes(jpeg[:scan] + segment + jpeg[scan:])
    upside_down = np.flip(as_read(work, library, "a.jpg"), (-3, -2))
    np.testing.assert_array_equal(as_read(work, library, "b.jpg"), upside_down)


def test_a_picture_is_scaled_and_put_in_the_artifacts_order(work):
    model = "input %x: f32[1, 10, 15, 3] %y = Identity(%x) output %y"
    library = work.compile(model, "--pixels=bgra", "--pixel-scale=1")
    for size in (40, 75), (7, 4), (11, 300), (1, 1):
        picture = Image.fromarray(pixels_of(*size, 3))
        picture.save(work / "a.png")
        wanted = np.array(picture.resize((15, 10), Image.BILINEAR))
        # Pillow rounds once more, between the two axes.
        assert abs(as_read(work, library, "a.png") - wanted).max() <= 1, size


def test_labels(work):
    seven = np.load(EXAMPLES / "digits/seven.npy").reshape(8, 8)
    Image.fromarray((seven * 255).astype("u1")).save(work / "seven.png")
    names = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
    (work / "labels.txt").write_text("\r\n".join(names) + "\r\n", "utf-16")
    run = "run", work.compile(DIGITS, "--pixels=rgb"), "-i", "seven.png", "--labels=labels.txt"
    lines = work.tensorc(*run, "--top=2").stdout.decode().splitlines()
    assert len(lines) == 3 and lines[1].split()[::2] == ["7", "seven"]
    assert json.loads(work.tensorc(*run, "--json").stdout)["top"][0]["label"] == "seven"
    (work / "labels.txt").write_text("\n".join(["background", *names]))
    assert "labels.txt: error: this has 11 labels, but" in work.tensorc(*run, status=1).stderr


def test_label_files(work):
    """The classes need not be the last axis, as in SqueezeNet."""
    library = work.compile("input %x: f32[1, 3, 1, 1] output %x")
    np.save(work / "x.npy", np.float32([1, 3, 2]).reshape(1, 3, 1, 1))
    run = "run", library, "-i", "x.npy", "--json", "--labels"
    names = ["[PAD]", "n01 tabby, cat", "é"]
    numbered = dict(reversed(list(enumerate(names))))
    for text in [
        "\r".join(names),
        json.dumps(names, indent=1),
        json.dumps({"model_type": "vit", "id2label": numbered}),
        json.dumps({number: name.split(" ", 1) for number, name in numbered.items()}),
    ]:
        (work / "labels").write_text(text)
        top = json.loads(work.tensorc(*run, "labels").stdout)["top"]
        assert [row["label"] for row in top] == [names[1], names[2], names[0]]
    for text, cause in [
        ("", "not JSON"),
        ('{"cat": 0}', "no name for class 0"),
        ("[]", "no labels"),
    ]:
        (work / "a.json").write_text(text)
        refusal = work.tensorc(*run, "a.json", status=1).stderr
        assert refusal.startswith("a.json: error: ") and cause in refusal


def test_an_output_of_winning_classes_is_labelled_by_its_values(work):
    library = work.compile('input %x: i64[2] output %x labels["cat", "dog"]')
    np.save(work / "x.npy", np.int64([1, 0]))
    (work / "labels").write_text("Katze\nHund\nMaus")
    for flag, wanted in ("--print-top", ["dog", "cat"]), ("--labels=labels", ["Hund", "Katze"]):
        top = json.loads(work.tensorc("run", library, "-i", "x.npy", "--json", flag).stdout)["top"]
        assert [row["label"] for row in top] == wanted


def test_bad_pictures_are_refused_by_name(work):
    library = work.compile(DIGITS, "--pixels=gray")
    picture = Image.fromarray(pixels_of(64, 64, 3))
    picture.save(work / "a.png")
    picture.save(work / "a.jpg")
    picture.save(work / "a.webp")
    png, jpeg = (work / "a.png").read_bytes(), (work / "a.jpg").read_bytes()
    huge, wide = (
        png[:8] + chunk(b"IHDR", struct.pack(">II", *size) + png[24:29]) + png[33:]
        for size in [(900_000, 900_000), (2**31 - 1, 1)]
    )
    frame = jpeg.index(b"\xff\xc0")
    for name, contents, message in [
        ("cut.png", png[:3000], "cut short or damaged"),
        ("cut.jpg", jpeg[:1500], "cut short or damaged"),
        ("longer.jpg", jpeg[:1500] + jpeg[1000:], "damaged"),
        ("head.jpg", jpeg[:20], "cut short or damaged"),
        ("flipped.png", png[:3000] + bytes([png[3000] ^ 1]) + png[3001:], "damaged"),
        ("empty.png", b"", "is empty"),
        ("huge.png", huge, "too large"),
        ("wide.png", wide, "too large"),
        ("huge.jpg", jpeg[: frame + 5] + b"\xf0\0\xf0\0" + jpeg[frame + 9 :], "too large"),
        ("webp.jpg", (work / "a.webp").read_bytes(), "format is WebP"),
        ("heic.jpg", b"\0\0\0\x18ftypheic", "format is HEIC"),
    ]:
        (work / name).write_bytes(contents)
        refusal = work.tensorc("run", library, "-i", name, status=1).stderr
        assert refusal.startswith(f"{name}: error: ") and message in refusal
    assert "--pixels rgb" in work.tensorc("run", DIGITS, "-i", "a.png", status=1).stderr
