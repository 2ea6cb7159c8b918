"""The list of sites, as a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from unicodedata import normalize

from charset_normalizer import from_bytes

from swaywatch.config import yamlfile
from swaywatch.errors import InputError
from swaywatch_dashboard.sites import IDENTIFIER, SiteConfig
from swaywatch_dashboard.wording import plain

MAX_BYTES = 8 << 20
MAX_SITES = 20_000
HEADER_WITHIN_LINES = 50
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
COLUMNS = ("site", *SiteConfig.__struct_fields__)
ALIASES = {"lat": "latitude", "lon": "longitude", "long": "longitude", "lng": "longitude"}
BLANKS = {"", "-", "\u2013", "\u2014", "?", "n/a", "#n/a", "na", "nan", "null", "none", "unknown"}
TOTALS = {"total", "totals", "grand total", "sum"}
_DEGREES = re.compile(r"([-+]?\d+(?:[.,]\d+)?(?:E[-+]?\d+)?)°?([NSEW]?)")
_PEOPLE = re.compile(r"(\d{1,3}(?:[.,'\u2019]\d{3})+|\d+)(?:[.,]0{1,2})?")


def read_sites(path: Path) -> dict[str, SiteConfig]:
    """Columns that are not a site's fields are the owner's own, and are passed over."""
    sites: dict[str, SiteConfig] = {}
    for place, row in _rows(path):
        site = row.pop("site", "")
        if site.lower() in TOTALS and "name" not in row:
            continue
        if not IDENTIFIER.fullmatch(site):
            raise InputError(
                f"{place}: {site[:40]!r} is no site's id. Write it as in the node's `site:`, "
                "and put the building's name under `name`. Remove a row that is no building."
            )
        if site in sites:
            raise InputError(f"{place}: `{site}` is listed twice. Keep one row for each site.")
        if len(sites) >= MAX_SITES:
            raise InputError(f"{path}: more than {MAX_SITES:,} sites.")
        values = {name: _value(name, text, place) for name, text in row.items()}
        sites[site] = yamlfile.convert(values, SiteConfig, place)
    return sites


def _rows(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    lines = io.StringIO(_text(path), newline=None).readlines()
    first, delimiter, names = _header(lines, path)
    reader = csv.reader(lines[first + 1 :], delimiter=delimiter, skipinitialspace=True)
    start = first + 2
    try:
        for cells in reader:
            place, start = f"{path}, line {start}", first + 2 + reader.line_num
            texts = [" ".join(plain(cell, len(cell)).split()) for cell in cells]
            if any(texts[len(names) :]):
                raise InputError(
                    f"{place}: more cells than columns. Put a cell that holds "
                    f"{delimiter!r} in double quotes."
                )
            if any(cell.count(delimiter) >= len(names) > 1 and "\n" in cell for cell in cells):
                raise InputError(f"{place}: a double quote is not closed.")
            row = {n: text for n, text in zip(names, texts, strict=False) if n and text}
            is_header = all(_column(text) == name for name, text in row.items())
            if not is_header and not cells[0].startswith("#"):
                yield place, row
    except csv.Error as error:
        raise InputError(f"{path}, line {start}: {error}. Check its double quotes.") from None


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check `sites_file`.") from error
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: larger than {MAX_BYTES >> 20} MB. Is this the right file?")
    text = from_bytes(data, cp_isolation=ENCODINGS, threshold=1).best()
    if text is None:
        raise InputError(f"{path}: not text. Save the sheet as CSV, in UTF-8.")
    return str(text).removeprefix("\ufeff")


def _header(lines: list[str], path: Path) -> tuple[int, str, list[str | None]]:
    """Its line, the delimiter, and the field of each column. A title may stand above it."""
    found = []
    for number, line in enumerate(lines[:HEADER_WITHIN_LINES]):
        for delimiter in ",;\t|":
            titles = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            if "site" in (names := [_column(title) for title in titles]):
                found.append((len(set(names) - {None}), -number, delimiter, names, titles))
    if not found:
        raise InputError(
            f"{path}: no column is headed `site`. Save the sheet as CSV, with a first row "
            "such as: site,name,latitude,longitude,use,occupants"
        )
    _, above, delimiter, names, titles = max(found, key=lambda each: each[:2])
    missing = [column for column in COLUMNS if column not in names]
    for name, title in zip(names, titles, strict=True):
        if name and names.count(name) > 1:
            raise InputError(f"{path}: two columns are headed `{name}`.")
        if not name and (close := get_close_matches(title.lower()[:40], missing, 1, 0.8)):
            raise InputError(f"{path}: unknown column `{title[:40]}`. Did you mean `{close[0]}`?")
    return -above, delimiter, names


def _column(title: str) -> str | None:
    name = re.sub(r"[(\[].*", "", title).strip().strip("#*: ").lower()
    name = ALIASES.get(name, name)
    return name if name in COLUMNS else None


def _value(name: str, text: str, place: str) -> object:
    if name in ("name", "address", "use"):
        return text
    if text.lower() in BLANKS:
        return None
    if name == "notify":
        return text.split()
    bare = normalize("NFKC", text).replace(" ", "").replace("\u2212", "-").lstrip("'").upper()
    if name == "occupants":
        if people := _PEOPLE.fullmatch(bare):
            return int(re.sub(r"\D", "", people[1])[:20])
        raise InputError(f"{place}: occupants is {text[:40]!r}. Write a whole number, such as 400.")
    degrees = _DEGREES.fullmatch(bare)
    if not degrees or degrees[2] not in ("NS" if name == "latitude" else "EW"):
        raise InputError(f"{place}: {name} is {text[:40]!r}. Write decimal degrees, such as 41.9.")
    value = float(degrees[1].replace(",", "."))
    return -abs(value) if degrees[2] in ("S", "W") else value
