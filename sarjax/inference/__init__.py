"""Application of trained models to new data: `detect` for scenes, `match` for AIS, and streamed prediction."""
