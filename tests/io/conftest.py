import pytest

import rltab


@pytest.fixture
def file(tmp_path):
    """Write text, in which " / " also ends a line, and return the path."""

    def write(text, name="log.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text.replace(" / ", "\n").encode(encoding))
        return path

    return write


@pytest.fixture
def read(file):
    return lambda text, **options: rltab.read_log(file(text), **options)


@pytest.fixture
def refused(read):
    """Return the message with which reading fails."""

    def message(text, **options):
        with pytest.raises(rltab.InputError) as error:
            read(text, **options)
        return str(error.value)

    return message
