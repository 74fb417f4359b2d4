"""Downloads one file with gdown, or resumes its download."""

import gdown

gdown.download("http://files:8080/data.bin", "data.bin", quiet=True, resume=True, use_cookies=False)
