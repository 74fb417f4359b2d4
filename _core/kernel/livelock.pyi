from typing import final

@final
class LivelockDetector: ...
