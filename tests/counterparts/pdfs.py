"""Writes PDFs of several kinds to the current folder, with ReportLab."""

import zlib
from pathlib import Path

from PIL import Image, ImageDraw
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import cidfonts, pdfmetrics
from reportlab.pdfgen.canvas import Canvas


def write(name, pages, draw, **options):
    canvas = Canvas(name, **options)
    for number in range(1, pages + 1):
        draw(canvas, number)
        canvas.showPage()
    canvas.save()


def numbered(canvas, number):
    canvas.drawString(72, 700, f"Stall {number} costs 12 € a day.")


def scanned(canvas, number):
    scan = Image.new("L", (600, 840), "white")
    ImageDraw.Draw(scan).rectangle((0, 0, 299, 839), fill="black")
    canvas.drawImage(ImageReader(scan), 0, 0, 595, 842)


def japanese(canvas, number):
    pdfmetrics.registerFont(cidfonts.UnicodeCIDFont("HeiseiMin-W3"))
    canvas.setFont("HeiseiMin-W3", 12)
    canvas.drawString(72, 700, "馬に干し草をやる")


write("long.pdf", 25, numbered)
write("locked.pdf", 1, numbered, encrypt="sesame")
write("scan.pdf", 7, scanned)
write("japanese.pdf", 1, japanese)

# A small file whose one page unpacks to a gigabyte.
packer = zlib.compressobj(1)
packed = b"".join(packer.compress(b" " * 2**20) for _ in range(1024)) + packer.flush()
Path("bomb.pdf").write_bytes(
    b"%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
    b"2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
    b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R>>endobj\n"
    + b"4 0 obj<</Filter/FlateDecode/Length %d>>stream\n" % len(packed)
    + packed
    + b"\nendstream endobj\ntrailer<</Root 1 0 R>>\n%%EOF"
)
