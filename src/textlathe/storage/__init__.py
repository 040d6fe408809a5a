"""The model directory on disk: layout, manifest, checksums, migrations and atomic writes."""
