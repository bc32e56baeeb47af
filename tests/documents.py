"""PDFs with a text layer, and scans."""

import io

from PIL import Image, ImageDraw, ImageFont

SHOP = ["Corner Shop", *(f"Item {number}   1.{number}0" for number in range(16)), "Total 26.60", "Date 12/03/2018"]
LETTER = [f"The river runs past meadow {number}" for number in range(20)]


def pdf(*pages, size=(612, 792), rotate=0):
    """Each page is its lines, in 9 points, one below the other from the top."""
    objects = ["<</Type/Catalog/Pages 2 0 R>>", "", "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>"]
    for lines in pages:
        text = " ".join(f"BT /F 9 Tf 72 {size[1] - 72 - 20 * row} Td ({line}) Tj ET" for row, line in enumerate(lines))
        objects.append(f"<</Length {len(text)}>>\nstream\n{text}\nendstream")
        shape = f"/MediaBox[0 0 {size[0]} {size[1]}]/Rotate {rotate}"
        objects.append(f"<</Type/Page/Parent 2 0 R{shape}/Resources<</Font<</F 3 0 R>>>>/Contents {len(objects)} 0 R>>")
    kids = " ".join(f"{5 + 2 * place} 0 R" for place in range(len(pages)))
    objects[1] = f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"
    body = "".join(f"{number} 0 obj\n{own}\nendobj\n" for number, own in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF".encode()


def locked(file):
    entry = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'1' * 64}>/U<{'2' * 64}>>>/ID[<00><00>]/Root"
    return file.replace(b"/Root", entry.encode())


def printed(lines):
    page = Image.new("RGB", (700, 1000), "white")
    ImageDraw.Draw(page).text((60, 40), "\n".join(lines), "black", ImageFont.load_default(20), spacing=22)
    return page


def scanned(kind, first, *more):
    first.save(file := io.BytesIO(), kind, save_all=True, append_images=more)
    return file.getvalue()
