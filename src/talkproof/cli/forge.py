"""`talkproof forge`"""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from talkproof.cli.output import check_output_path, escape_text, print_note
from talkproof.exceptions import AcquisitionError, SetupError
from talkproof.extras import import_optional_module

if TYPE_CHECKING:
    from talkproof.types import FloatArray

app = typer.Typer(
    help="Simulate attacks, to measure talkproof's resistance. Files are tagged as synthetic.",
    no_args_is_help=True,
)


class LipTracker(StrEnum):
    MESH = "mesh"
    AAM = "aam"


def _check_new_file(path: Path) -> Path:
    check_output_path(path, [".mp4"])
    if path.exists():
        raise SetupError(f"{path} already exists. Choose another name, or delete it first.")
    return path


def _decode_audio(path: Path) -> "FloatArray":
    """Decode `path`, and name it in any error, because a command takes several recordings."""
    from talkproof.media.recording import decode_audio

    try:
        return decode_audio(path)
    except AcquisitionError as error:
        raise AcquisitionError(error.reason, f"{escape_text(path)}: {error}") from error


def _check_recordings(value: Path | list[Path] | None) -> Path | list[Path] | None:
    for path in [value] if isinstance(value, Path) else value or []:
        _decode_audio(path)
    return value


def _create_recording_argument(metavar: str, description: str = "Someone talking.") -> Any:
    return typer.Argument(metavar=metavar, help=description, callback=_check_recordings)


def _create_voice_option(description: str) -> Any:
    return typer.Option(metavar="VOICE", help=description, callback=_check_recordings)


PhotoArgument = Annotated[Path, typer.Argument(metavar="PHOTO", help="A portrait, as JPEG or PNG.")]
ClipArgument = Annotated[Path, _create_recording_argument("CLIP")]
DriverArgument = Annotated[Path, _create_recording_argument("DRIVING_CLIP")]
VoiceArgument = Annotated[Path, _create_recording_argument("VOICE", "An audio or video file.")]
OutputOption = Annotated[
    Path, typer.Option(metavar="FILE.mp4", help="A new file.", callback=_check_new_file)
]
HandHeldOption = Annotated[bool, typer.Option("--hand-held", help="Simulate hand-held motion.")]
NoiseOption = Annotated[float, typer.Option(min=0, max=50, help="Sensor noise, in 8-bit levels.")]
SeedOption = Annotated[int, typer.Option(min=0, help="Random seed of the motion and the noise.")]
ImpostorOption = Annotated[
    list[Path] | None, _create_voice_option("The clip's speaker saying a sentence. Repeatable.")
]
ClientOption = Annotated[
    list[Path] | None, _create_voice_option("The target voice, saying the same sentence.")
]


@app.command()
def photo(
    photo: PhotoArgument,
    voice: VoiceArgument,
    out: OutputOption,
    hand_held: HandHeldOption = False,
    noise: NoiseOption = 0,
    seed: SeedOption = 0,
) -> None:
    """Combine a still photo with a recorded voice."""
    from talkproof.attacks.generation import CameraSimulator, create_photo_attack
    from talkproof.attacks.photos import Photo

    camera = CameraSimulator(hand_held, noise, seed)
    _write_video(out, create_photo_attack(Photo.read(photo), _decode_audio(voice), camera))


@app.command()
def dub(clip: ClipArgument, voice: VoiceArgument, out: OutputOption) -> None:
    """Dub a clip with another voice, stretched to start and end with the original speech."""
    from talkproof.attacks.generation import create_dub_attack

    _write_video(out, create_dub_attack(clip, _decode_audio(voice)))


@app.command()
def delay(
    clip: ClipArgument,
    out: OutputOption,
    ms: Annotated[
        int, typer.Option(min=-60_000, max=60_000, help="The audio delay. Negative is early.")
    ] = 600,
) -> None:
    """Shift a clip's audio in time."""
    from talkproof.attacks.generation import create_delay_attack

    _write_video(out, create_delay_attack(clip, ms / 1000))


@app.command()
def convert_voice(
    clip: ClipArgument, impostor: ImpostorOption, client: ClientOption, out: OutputOption
) -> None:
    """Convert a clip's voice to a client's, as learned from pairs of the same sentence."""
    from talkproof.attacks.generation import replace_audio

    _write_video(out, replace_audio(clip, _convert_audio(clip, impostor or [], client or [])))


@app.command()
def clone_lips(
    photo: PhotoArgument,
    clip: DriverArgument,
    out: OutputOption,
    hand_held: HandHeldOption = False,
    noise: NoiseOption = 0,
    seed: SeedOption = 0,
    impostor: ImpostorOption = None,
    client: ClientOption = None,
    tracker: Annotated[
        LipTracker, typer.Option(help="Track the lips with the face mesh or the appearance model.")
    ] = LipTracker.MESH,
) -> None:
    """Animate a photo's lips from the driving clip, with that clip's audio.

    With --impostor and --client, the voice is converted too.
    """
    from talkproof.attacks.generation import CameraSimulator, create_cloned_lips_attack
    from talkproof.attacks.photos import Photo
    from talkproof.pipeline.preprocessing import preprocess_recording

    target, driver = Photo.read(photo), preprocess_recording(clip, dense_landmarks=True)
    if impostor or client:
        driver = driver.replace_audio(_convert_audio(clip, impostor or [], client or []))
    if tracker is LipTracker.AAM:
        retrack_lips = import_optional_module("baselines", "baselines.lip_tracker").retrack_lips
        driver = replace(driver, tracks=list(map(retrack_lips, driver.tracks)))
    camera = CameraSimulator(hand_held, noise, seed)
    _write_video(out, create_cloned_lips_attack(target, driver, camera))


@app.command()
def cut_out(
    photo: PhotoArgument,
    clip: DriverArgument,
    out: OutputOption,
    hand_held: HandHeldOption = False,
    noise: NoiseOption = 0,
    seed: SeedOption = 0,
) -> None:
    """Show the driving clip's real mouth through a hole in a photo."""
    from talkproof.attacks.generation import CameraSimulator, create_cut_out_attack
    from talkproof.attacks.photos import Photo
    from talkproof.pipeline.preprocessing import preprocess_recording

    target, driver = Photo.read(photo), preprocess_recording(clip, dense_landmarks=True)
    camera = CameraSimulator(hand_held, noise, seed)
    _write_video(out, create_cut_out_attack(target, clip, driver, camera))


def _convert_audio(clip: Path, impostor: list[Path], client: list[Path]) -> "FloatArray":
    if len(impostor) != len(client):
        raise SetupError("Give --impostor and --client in pairs, one pair for each sentence.")
    converter_type = import_optional_module("lab", "baselines.conversion").VoiceConverter
    pairs = list(zip(map(_decode_audio, impostor), map(_decode_audio, client), strict=True))
    audio: FloatArray = converter_type.fit(pairs).convert_audio(_decode_audio(clip))
    return audio


def _write_video(path: Path, video: bytes) -> None:
    path.write_bytes(video)
    print_note(f"Wrote {path}, tagged as synthetic")
