"""Writing exported audio."""

from pathlib import Path

import numpy as np
import soundfile


def write_wav(path: Path, samples: np.ndarray, rate: int, subtype: str) -> None:
    """Write `samples`, of shape (frames, channels), in a libsndfile `subtype`. A failure raises `OSError`."""
    try:
        soundfile.write(path, samples, rate, subtype)
    except soundfile.SoundFileError as error:
        raise OSError(f"cannot write {path.name}; is the disk full? ({error})") from None
