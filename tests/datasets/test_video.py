import struct
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from auditkit.core.errors import InputError
from auditkit.datasets import load_dataset


def shown(images):
    """The number that each frame shows."""
    return [int((image[16, 8::16, 0] > 127) @ (1 << np.arange(6))) for image in images]


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"bf": "3"}),
        ("a.mkv", "libx264", {"bf": "3", "x264-params": "open-gop=1"}),
        ("a.mp4", "mpeg4", {"bf": "2"}),
        ("a.avi", "mpeg4", {}),
        ("a.avi", "mpeg4", {"bf": "2"}),
        ("a.avi", "libx264", {"bf": "3"}),
        ("a.wmv", "wmv2", {}),
        ("a.webm", "libvpx", {}),
    ],
)
def test_any_frame_is_found_in_any_order_and_nothing_is_unpacked(film, name, codec, options):
    path = film(name, 40, codec, **options)
    dataset = load_dataset(path)
    assert shown(dataset.read()) == list(range(40))
    with ThreadPoolExecutor(2) as pool:
        assert shown(pool.map(lambda row: dataset.read([row])[0], range(40))) == list(range(40))
    assert shown(dataset.read([39, 2, 17, 2, 15, 33])) == [39, 2, 17, 2, 15, 33]
    assert list(path.parent.iterdir()) == [path]


def test_clips_take_their_folders_class_and_are_sampled_at_a_rate(film, tmp_path):
    film("drowsy/s1_a.mp4")
    film("alert/s2_a.mkv", 10)
    dataset = load_dataset(tmp_path, rate=2, pattern="{subject}_*")
    assert shown(dataset.read()) == [0, 5, 0, 5, 10, 15]
    assert (dataset.targets.tolist(), dataset.subjects.tolist()) == (
        [0] * 2 + [1] * 4,
        ["s2"] * 2 + ["s1"] * 4,
    )
    assert (dataset.ids[-1], dataset.clips[-1]) == ("drowsy/s1_a.mp4#15", "drowsy/s1_a.mp4")
    assert load_dataset(tmp_path).subjects is None
    assert len(set(load_dataset(tmp_path, subjects="distinct").subjects)) == 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("video,label\na.mp4,drowsy\n", dict.fromkeys(range(20), 1)),
        ("video,frame,label\na.mp4,19,1\na.mp4,3,0\n", {19: 1, 3: 0}),
        ("video,start,end,label\na.mp4,0,0.2,alert\na.mp4,1.7,2,drowsy\n", {0: 0, 1: 0, 17: 1, 18: 1, 19: 1}),
    ],
)
def test_a_table_labels_clips_frames_or_spans(film, tree, text, expected):
    film("a.mp4")
    dataset = load_dataset(tree(**{"labels.csv": text}))
    assert dict(zip(shown(dataset.read()), dataset.targets, strict=True)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("video,frame,label\na.mp4,1,1\na.mp4,20,0\n", "line 3.*frames 0 to 19"),
        ("video,start,end,label\na.mp4,0,1500,1\n", "line 2.*expected seconds"),
        ("video,start,end,label\na.mp4,1,2,1\na.mp4,0,1.5,0\n", "line 2.*another row's span"),
        ("video,start,end,label\na.mp4,0,0:01,1\n", "line 2.*expected a number"),
    ],
)
def test_labels_that_do_not_fit_the_clip_are_refused(film, tree, text, message):
    film("a.mp4")
    with pytest.raises(InputError, match=message):
        load_dataset(tree(**{"labels.csv": text}))


def test_nthu_pairs_each_clip_with_its_own_labels(film, tree):
    film("001/night_glasses/sleepyCombination.avi", 10)
    film("001/night_glasses/nonsleepyCombination.avi", 10)
    film("002/sunglasses/yawning.avi", 10)
    texts = {
        "001/night_glasses/001_nightglasses_sleepycombination_drowsiness.txt": "0001111110\r\n",
        "001/night_glasses/001_nonsleepyCombination_drowsiness.txt": "00000000000",
        "002/sunglasses/002_yawning_drowsiness.txt": "110000000",
        "002/sunglasses/002_yawning_eye.txt": "1111111111",
    }
    dataset = load_dataset(tree(**texts))
    drowsy = dataset.filter(target=1)
    assert (len(dataset), shown(drowsy.read())) == (29, [3, 4, 5, 6, 7, 8, 0, 1])
    assert drowsy.subjects.tolist() == ["001"] * 6 + ["002"] * 2
    assert drowsy.attributes.iloc[0].tolist() == ["night_glasses", "yes", "night", "sleepycombination"]
    with pytest.raises(InputError, match="30 labels for a clip of 10 frames"):
        load_dataset(tree(**{"002/sunglasses/002_yawning_drowsiness.txt": "0" * 30}))


def test_drozy_is_drowsy_from_a_chosen_score(film, tree):
    for name in ("1-1", "1-3", "2-2"):
        film(f"videos_i8/{name}.mp4", 10)
    root = tree(**{"KSS.txt": "3 6 7\n2 8 0\n"})
    dataset = load_dataset(root, rate=1)
    assert (dataset.targets.tolist(), dataset.subjects.tolist()) == ([0, 1, 1], ["1", "1", "2"])
    assert load_dataset(root, rate=1, drowsy_from=8).targets.tolist() == [0, 0, 1]
    film("videos_i8/2-3.mp4", 10)
    with pytest.raises(InputError, match=r"no score for videos_i8/2-3\.mp4"):
        load_dataset(root)


def test_damaged_clips_are_named_and_the_rest_is_read(film, tree):
    cut = film("alert/cut.mkv", 60)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    playlist = "ffconcat version 1.0\nfile cut.mkv\n"
    dataset = load_dataset(tree(**{"alert/list.mp4": playlist, "drowsy/empty.mp4": ""}))
    assert shown(dataset.read()) == list(range(len(dataset)))
    assert dataset.notes[0] == "2 files were left out (not a readable video), such as alert/list.mp4."
    assert "alert/cut.mkv is cut short" in dataset.notes[1]


def test_without_pyav_the_message_gives_the_install_command(tree, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(InputError, match=r"pip install.*\[video\]"):
        load_dataset(tree(**{"a.mp4": ""}))


@pytest.mark.parametrize(
    ("matrix", "display"),
    [
        ((0, 1, -1, 0), lambda image: np.rot90(image, -1)),  # A phone held upright.
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda image: np.rot90(image, 2)),
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), lambda image: image.swapaxes(0, 1)),
    ],
)
def test_the_display_matrix_turns_and_mirrors_frames(tmp_path, matrix, display):
    av = pytest.importorskip("av")
    picture = np.zeros((32, 64, 3), np.uint8)
    picture[:16, :16] = 255
    path = tmp_path / "a.mp4"
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=10, width=64, height=32)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(picture)), *stream.encode()])
    data = bytearray(path.read_bytes())
    a, b, c, d = (entry << 16 for entry in matrix)
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(data)
    assert np.array_equal(load_dataset(path).read()[0] > 127, display(picture) > 127)


def test_nthus_evaluation_and_test_sets_are_read(film, tree):
    film("Evaluation/004/004_glasses_mix.mp4", 4)
    film("Testing/003_nightnoglasses_mix.mp4", 4)
    copy = "Testing/test_label_txt/wh/003_nightnoglasses_mixing_drowsiness.txt"
    texts = {
        "Evaluation/004/004_glasses_mixing_drowsiness.txt": "0011",
        "Evaluation/004/004_noglasses_mixing_drowsiness.txt": "1111",
        "Testing/test_label_txt/night_noglasses/003_night_noglasses_mixing_drowsiness.txt": "1000",
        copy: "1000\n",
    }
    dataset = load_dataset(tree(**texts))
    assert (dataset.targets.tolist(), dataset.subjects[::4].tolist()) == (
        [0, 0, 1, 1, 1, 0, 0, 0],
        ["004", "003"],
    )
    assert dataset.attributes.iloc[-1].tolist() == ["night_noglasses", "no", "night", "mix"]
    with pytest.raises(InputError, match="differently"):
        load_dataset(tree(**{copy: "0001"}))
