"""An inspector's photograph, drawn anew so that nothing of the uploaded file is ever served."""

import io
import threading
from typing import BinaryIO

from PIL import Image, ImageOps

from swaywatch.errors import InputError

MAX_PHOTOS = 12
MAX_PHOTO_BYTES = 25 * 2**20
MAX_PIXELS = 50_000_000
LONGEST_SIDE = 2048
# Each may take 200 MB while it is decoded.
_ONE_AT_A_TIME = threading.Lock()


def redrawn(file: BinaryIO) -> bytes:
    """An upright JPEG of bounded size, without the camera's notes of place and owner."""
    if file.seek(0, io.SEEK_END) > MAX_PHOTO_BYTES:
        raise InputError(f"it is larger than {MAX_PHOTO_BYTES >> 20} MB")
    file.seek(0)
    too_large = InputError(f"it has more than {MAX_PIXELS // 10**6} million pixels")
    try:
        with _ONE_AT_A_TIME, Image.open(file, formats=("JPEG", "PNG", "WEBP")) as image:
            image.draft("RGB", (LONGEST_SIDE, LONGEST_SIDE))  # a JPEG is decoded at less size
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
            upright = ImageOps.exif_transpose(image).convert("RGBA")
            page = Image.new("RGB", upright.size, "white")
            page.paste(upright, mask=upright)
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError):
        raise InputError("it is no whole JPEG, PNG or WebP picture") from None
    saved = io.BytesIO()
    page.save(saved, "JPEG", quality=85)
    return saved.getvalue()
