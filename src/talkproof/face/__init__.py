"""Face detection, landmarks, alignment and tracking."""
