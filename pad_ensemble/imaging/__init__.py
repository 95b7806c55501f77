"""The one way in for pixels: from files, bytes and arrays to frames, faces and views. No torch, no pandas."""
