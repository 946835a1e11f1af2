"""Write small PDFs, for tests and benchmarks."""

from pathlib import Path


def at(x, y, text, size=11, font="F"):
    """One line of text, with its place from the bottom left."""
    return f"BT /{font} {size} Tf {x} {y} Td ({text}) Tj ET\n"


def write_pdf(name, *pages, extra=""):
    """Each page is its content stream. `extra` goes into each page's dictionary."""
    fonts = "".join(
        f"/{key} << /Type /Font /Subtype /Type1 /BaseFont /{font} >> "
        for key, font in (("F", "Helvetica"), ("S", "Symbol"), ("C", "Courier"))
    )
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
    ]
    for page in pages:
        objects += [
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] {extra} "
            f"/Resources << /Font << {fonts}>> >> /Contents {len(objects) + 2} 0 R >>",
            f"<< /Length {len(page)} >>\nstream\n{page}\nendstream",
        ]
    text, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{content}\nendobj\n"
    end = f"trailer << /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(text)}\n%%EOF"
    Path(name).write_bytes((text + table + end).encode("latin-1"))
    return name
