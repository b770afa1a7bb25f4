"""Decodes a file to video frames and audio samples on one timeline."""
