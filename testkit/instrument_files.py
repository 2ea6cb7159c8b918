"""Writes files as instruments and strong-motion agencies do."""


def stationxml(path, gains, start="2000-01-01T00:00:00Z"):
    """`gains` maps NET.STA.LOC.CHA to the counts per unit, and that unit."""
    parts = []
    for codes, (counts, unit) in gains.items():
        network, station, location, channel = codes.split(".")
        parts.append(
            f'<Network code="{network}"><Station code="{station}">'
            f'<Channel code="{channel}" locationCode="{location}" startDate="{start}">'
            f"<Response><InstrumentSensitivity><Value>{counts}</Value><Frequency>1</Frequency>"
            f"<InputUnits><Name>{unit}</Name></InputUnits></InstrumentSensitivity></Response>"
            "</Channel></Station></Network>"
        )
    root = '<FDSNStationXML xmlns="http://www.fdsn.org/xml/station/1" schemaVersion="1.2">'
    path.write_text(f'<?xml version="1.0"?>\n{root}{"".join(parts)}</FDSNStationXML>')
    return path
