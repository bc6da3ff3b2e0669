import base64
import io

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="session")
def pixels():
    """Decodes an embedded picture into RGBA, with its top row first."""

    def decode(address):
        png = base64.b64decode(address.removeprefix("data:image/png;base64,"))
        return np.asarray(Image.open(io.BytesIO(png)).convert("RGBA"), int)

    return decode
