import pytest

from talkproof import SetupError
from talkproof.evaluation.csv_io import write_csv
from talkproof.evaluation.manifest import read_manifest, select_split


@pytest.fixture
def manifest(tmp_path):
    (tmp_path / "clips").mkdir()
    (tmp_path / "clips" / "é.mp4").touch()
    return tmp_path / "manifest.csv"


@pytest.mark.parametrize(
    "text",
    [
        "path,speaker,split,sentence\nclips/é.mp4,ada,test,don't go\n",
        "\ufeffPath;SPEAKER;Split;Sentence\r\n;;;\r\nclips\\é.mp4; Ada ;Test;Don\u2019t go.\r\n",
        'Title\n\nsentence\tsplit\tspeaker\tpath\tage\n"don\'t, go"\ttest\tada\t./clips/é.mp4\n',
    ],
)
def test_read_manifest_accepts_spreadsheet_dialects(manifest, text):
    manifest.write_text(text, "utf-8", newline="")
    (clip,) = select_split(read_manifest(manifest), None)
    assert clip.path == (manifest.parent / "clips" / "é.mp4").resolve()
    assert (clip.speaker, clip.split, clip.words) == ("ada", "test", ("dont", "go"))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("file,who\n", "columns path, speaker"),
        ("path,speaker\n", "no clips"),
        ("path,speaker\n\nclips/x.mp4,ada\n", "line 3: there is no file 'clips/x.mp4'"),
        ("path,speaker\nclips/é.mp4,\n", "line 2: the 'speaker' cell is empty"),
        ("path,speaker\nclips/é.mp4,a\nclips/é.mp4,b\n", "line 3: .* twice"),
        ("path,speaker\nclips/é.mp4,a,b\n", "more cells"),
        ("path,speaker\nclips/\udce9.mp4,a\n", "UTF-8"),
    ],
)
def test_invalid_manifest_error_names_cause(manifest, contents, message):
    manifest.write_text(contents, "utf-8", "surrogateescape")
    with pytest.raises(SetupError, match=message):
        read_manifest(manifest)


def test_write_csv_escapes_formulas(tmp_path):
    write_csv(tmp_path / "out.csv", ["speaker", "score"], [["=1+1", -2.5]])
    assert (tmp_path / "out.csv").read_text().splitlines()[1] == "'=1+1,-2.5"


def test_speaker_directories_are_a_manifest(tmp_path):
    for name in ("Ada/1.mp4", "Ada/day 2/1.MOV", "Ada/1.wav", "Ada/._1.mp4", "bo/1.webm", "a.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    clips = [(clip.speaker, clip.name) for clip in read_manifest(tmp_path)]
    assert clips == [("ada", "Ada/1.mp4"), ("ada", "Ada/day 2/1.MOV"), ("bo", "bo/1.webm")]
    (tmp_path / "loose.mp4").touch()
    with pytest.raises(SetupError, match=r"loose\.mp4' is in no speaker's directory"):
        read_manifest(tmp_path)


def test_symlinked_directories_are_read_once_without_cycles(tmp_path):
    for name in ("corpus/ada/1.mp4", "elsewhere/1.mp4", "beside.mp4"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    links = {"bo": "elsewhere", "a": "corpus/ada", "ada/loop": "corpus", "up": ""}
    for link, target in links.items():
        (tmp_path / "corpus" / link).symlink_to(tmp_path / target)
    assert [clip.name for clip in read_manifest(tmp_path / "corpus")] == ["ada/1.mp4", "bo/1.mp4"]


def test_select_split_never_merges_splits(manifest):
    (manifest.parent / "b.mp4").touch()
    manifest.write_text("path,speaker,split\nclips/é.mp4,a,dev\nb.mp4,b,Eval\n", "utf-8")
    assert [clip.speaker for clip in select_split(read_manifest(manifest), None)] == ["b"]
    manifest.write_text("path,speaker,split\nclips/é.mp4,a,test\nb.mp4,b,eval\n", "utf-8")
    with pytest.raises(SetupError, match="both 'test' and 'eval'"):
        select_split(read_manifest(manifest), None)
    manifest.write_text("path,speaker,split\nclips/é.mp4,a,g1\nb.mp4,b,g2\n", "utf-8")
    with pytest.raises(SetupError, match="Select one of: g1, g2"):
        select_split(read_manifest(manifest), None)
