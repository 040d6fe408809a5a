// Return a description of each layout fault of the current page. The `find_layout_faults` fixture
// evaluates this function in Chromium.
() => {
  const TOLERANCE = 1; // in pixels, for subpixel positions
  const MIN_CONTRAST = 4.5; // WCAG 2, level AA
  const MIN_FONT_SIZE = 10;
  const MIN_COLUMN_EMS = 4; // for a word that is broken across lines
  const pageWidth = document.documentElement.clientWidth;
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

  const getAncestors = (element) => (element ? [element, ...getAncestors(element.parentElement)] : []);

  // Return the relative luminance of CSS colors that are painted over each other, in order.
  function computeLuminance(colors) {
    for (const color of ["white", ...colors]) {
      canvas.fillStyle = color;
      canvas.fillRect(0, 0, 1, 1);
    }
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => {
      const value = byte / 255;
      return value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4;
    });
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  }

  function computeContrast({ element, style }) {
    const backgrounds = getAncestors(element).reverse().map((ancestor) => getComputedStyle(ancestor).backgroundColor);
    if (element.matches("circle + text")) {
      backgrounds.push(getComputedStyle(element.previousElementSibling).fill);
    }
    const fill = element instanceof SVGElement && style.fill.toLowerCase() !== "currentcolor" ? style.fill : style.color;
    const luminances = [computeLuminance(backgrounds), computeLuminance([...backgrounds, fill])];
    return (Math.max(...luminances) + 0.05) / (Math.min(...luminances) + 0.05);
  }

  // The box of a line includes the font's line gap, which adjacent lines may share.
  function getGlyphBox(box, style) {
    const size = 0.8 * parseFloat(style.fontSize);
    return style.writingMode.startsWith("vertical")
      ? new DOMRect(box.x + (box.width - size) / 2, box.y, size, box.height)
      : new DOMRect(box.x, box.y + (box.height - size) / 2, box.width, size);
  }

  function collectTexts() {
    const texts = [];
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
      const node = walker.currentNode;
      const element = node.parentElement;
      if (!node.data.trim() || !element.checkVisibility()) continue;
      const range = new Range();
      range.setStart(node, node.data.length - node.data.trimStart().length);
      range.setEnd(node, node.data.trimEnd().length);
      const style = getComputedStyle(element);
      const boxes = [...range.getClientRects()].filter((box) => box.width).map((box) => getGlyphBox(box, style));
      if (boxes.length) texts.push({ content: node.data.trim(), element, style, boxes });
    }
    return texts;
  }

  // Text in a scroll container is reachable, so the ancestors of the container cannot clip it.
  function isClipped(element, box) {
    const isOutside = (start, end, min, max) => start < min - TOLERANCE || end > max + TOLERANCE;
    for (const ancestor of getAncestors(element)) {
      const { overflowX, overflowY } = getComputedStyle(ancestor);
      const bounds = ancestor.getBoundingClientRect();
      if (overflowX === "auto") return box.left < bounds.left - TOLERANCE;
      if (overflowX !== "visible" && isOutside(box.left, box.right, bounds.left, bounds.right)) return true;
      if (overflowY !== "visible" && isOutside(box.top, box.bottom, bounds.top, bounds.bottom)) return true;
    }
    return isOutside(box.left, box.right, 0, pageWidth);
  }

  function* findOverlaps(texts) {
    const lines = texts.flatMap((text) => text.boxes.map((box) => ({ text, box })));
    lines.sort((first, second) => first.box.top - second.box.top);
    for (const [index, { text, box }] of lines.entries()) {
      for (let next = index + 1; lines[next]?.box.top < box.bottom - TOLERANCE; next++) {
        const other = lines[next];
        const sharedWidth = Math.min(box.right, other.box.right) - Math.max(box.left, other.box.left);
        if (other.text !== text && sharedWidth > TOLERANCE) yield [text, other.text];
      }
    }
  }

  const quote = (text) => JSON.stringify(text.content.slice(0, 60));
  const faults = new Set();
  if (document.documentElement.scrollWidth > pageWidth) {
    faults.add(`the page is ${document.documentElement.scrollWidth} px wide`);
  }
  const isDark = computeLuminance([getComputedStyle(document.documentElement).backgroundColor]) < 0.1;
  if (isDark !== matchMedia("(prefers-color-scheme: dark)").matches) {
    faults.add("the background does not match the color scheme");
  }
  const texts = collectTexts();
  for (const text of texts) {
    const fontSize = parseFloat(text.style.fontSize);
    const contrast = computeContrast(text);
    const width = Math.max(...text.boxes.map((box) => box.width));
    const lineCount = new Set(text.boxes.map((box) => box.top)).size;
    const isWordBroken = lineCount > text.content.split(/[\s-]+/).length;
    if (contrast < MIN_CONTRAST) faults.add(`${quote(text)} has contrast ${contrast.toFixed(1)}`);
    if (fontSize < MIN_FONT_SIZE) faults.add(`${quote(text)} has font size ${fontSize} px`);
    if (isWordBroken && width < MIN_COLUMN_EMS * fontSize) faults.add(`${quote(text)} is broken in a narrow column`);
    if (text.boxes.some((box) => isClipped(text.element, box))) faults.add(`${quote(text)} is clipped`);
  }
  for (const [first, second] of findOverlaps(texts)) {
    faults.add(`${quote(first)} overlaps ${quote(second)}`);
  }
  return [...faults];
}
