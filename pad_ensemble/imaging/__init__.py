"""The one way in for pixels: from files, bytes and arrays to frames, faces and their quality. No torch, no pandas."""
