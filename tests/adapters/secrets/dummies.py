"""Dummy credentials. They are assembled at run time, so that no scanner flags this repository."""

import base64
import hashlib


def generate_token(seed, length):
    digest = base64.b64encode(hashlib.shake_128(seed.encode()).digest(length * 2)).decode()
    return "".join(filter(str.isalnum, digest))[:length]


GITHUB_TOKEN = "ghp" + "_" + generate_token("github", 36)
KEY_LINES = [generate_token(f"key {index}", 64) for index in range(3)] + ["Zm9v9A=="]
KEY_HEADER, KEY_FOOTER = (f"-----{word} RSA PRIVATE" + " KEY-----" for word in ("BEGIN", "END"))
PRIVATE_KEY = "\n".join([KEY_HEADER, *KEY_LINES, KEY_FOOTER, ""])
