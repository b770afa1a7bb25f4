"""Evaluation on attacks that other tools made, such as published deepfakes and cloned voices."""
