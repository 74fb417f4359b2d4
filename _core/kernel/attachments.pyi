from chaos._core.kernel.link import Link
from chaos._core.kernel.resources import Resources

class Attachments(Resources):
    link: Link | None
