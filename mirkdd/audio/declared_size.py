"""Detection of truncated files from the size that their headers declare.

FFmpeg decodes these formats up to the end of the file and reports no error. Each ``_read_*_size`` function takes the
open file and its actual size in bytes, and returns the declared size in bytes, or 0 if the file declares none.
"""

import os
from pathlib import Path
from typing import BinaryIO, Literal

from mirkdd.errors import AudioError

_SIZE_TOLERANCE_BYTES = 1024
"""Some encoders miscount their headers and padding."""
_ASF_FILE_PROPERTIES_GUID = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MATROSKA_SEGMENT_ID = 0x08538067


def check_declared_size(path: Path) -> None:
    """Raise `AudioError` if the file is smaller than its header declares. A file that declares no size passes."""
    with path.open("rb") as file:
        read_size = _read_mp4_size if _read_fourcc(file, 4) == b"ftyp" else _SIZE_READERS.get(_read_fourcc(file, 0))
        file_size = os.fstat(file.fileno()).st_size
        declared_size = read_size(file, file_size) if read_size else 0
    if file_size + _SIZE_TOLERANCE_BYTES < declared_size:
        raise AudioError(f"{path}: is cut short: it has {file_size} of {declared_size} bytes; copy it again") from None


def _read_size_field(
    file: BinaryIO, offset: int, byte_count: int, byte_order: Literal["little", "big"] = "little"
) -> int:
    """Read an unsigned integer, returning 0 for a recorder's placeholder near the signed or unsigned maximum."""
    file.seek(offset)
    value, half_range = int.from_bytes(file.read(byte_count), byte_order), 2 ** (8 * byte_count - 1)
    return 0 if abs(value - half_range) <= 2**16 or value >= 2 * half_range - 2**16 else value


def _read_fourcc(file: BinaryIO, offset: int) -> bytes:
    file.seek(offset)
    return file.read(4)


def _read_riff_size(file: BinaryIO, file_size: int) -> int:
    """Return the end of the last RIFF chunk. WAV has one, and AVI starts another after each gigabyte."""
    end = 0
    while _read_fourcc(file, end) == b"RIFF" and (chunk_size := _read_size_field(file, end + 4, 4)):
        end += 8 + chunk_size
    return end


def _read_caf_size(file: BinaryIO, file_size: int) -> int:
    """Return the end of the last chunk. A chunk header is a four-letter type and an 8-byte size."""
    end = 8
    while (
        end + 12 <= file_size
        and _read_fourcc(file, end).isalpha()
        and (chunk_size := _read_size_field(file, end + 4, 8, "big"))
    ):
        end += 12 + chunk_size
    return end


def _read_mp4_size(file: BinaryIO, file_size: int) -> int:
    """Return the end of the last box of media data or index. Some cameras append proprietary bytes after it."""
    offset = end = 0
    while offset + 8 <= file_size:
        box_size = _read_size_field(file, offset, 4, "big")
        box_size = _read_size_field(file, offset + 8, 8, "big") if box_size == 1 else box_size
        if box_size < 8:
            break
        end = offset + box_size if _read_fourcc(file, offset + 4) in (b"mdat", b"moov", b"moof") else end
        offset += box_size
    return end


def _read_asf_size(file: BinaryIO, file_size: int) -> int:
    """Return the size in the File Properties object, which is not valid for a broadcast."""
    file.seek(0)
    offset = file.read(2**16).find(_ASF_FILE_PROPERTIES_GUID)
    is_broadcast = _read_size_field(file, offset + 88, 4) & 1
    return 0 if offset < 0 or is_broadcast else _read_size_field(file, offset + 40, 8)


def _read_matroska_size(file: BinaryIO, file_size: int) -> int:
    """Return the end of the segment that follows the EBML header. `file` is positioned after the magic number."""
    file.seek(min(_read_ebml_vint(file) + file.tell(), file_size))
    return _read_ebml_vint(file) + file.tell() if _read_ebml_vint(file) == _MATROSKA_SEGMENT_ID else 0


def _read_ebml_vint(file: BinaryIO) -> int:
    """Read a variable-size integer (RFC 8794, section 4). All ones mean "unknown", which is returned as 0."""
    first_byte = file.read(1)
    byte_count = 9 - int.from_bytes(first_byte).bit_length()
    value_mask = 2 ** (7 * byte_count) - 1
    value = int.from_bytes(first_byte + file.read(byte_count - 1)) & value_mask
    return 0 if value == value_mask else value


_SIZE_READERS = {
    b"RIFF": _read_riff_size,
    b"RIFX": lambda file, _: 8 + _read_size_field(file, 4, 4, "big"),
    b"RF64": lambda file, _: 8 + _read_size_field(file, 20, 8),
    b"BW64": lambda file, _: 8 + _read_size_field(file, 20, 8),
    b"riff": lambda file, _: _read_size_field(file, 16, 8),  # W64
    b"FORM": lambda file, _: 8 + _read_size_field(file, 4, 4, "big"),  # AIFF
    b".snd": lambda file, _: _read_size_field(file, 4, 4, "big") + _read_size_field(file, 8, 4, "big"),  # AU
    b"caff": _read_caf_size,
    b"\x30\x26\xb2\x75": _read_asf_size,  # WMA and WMV
    b"\x1a\x45\xdf\xa3": _read_matroska_size,  # also WebM
}
