"""The survey, which reads and scores every ad again and again, and the snapshot that each pass leaves."""
