// JSON as people read it. It is laid out by its punctuation alone, so numbers keep every digit.

const LONGEST_JSON = 2_000_000;
const DEEPEST_INDENT = 20;
const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g;

function parsedJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

const isJson = (text) => /^\s*[{[]/.test(text) && text.length <= LONGEST_JSON && parsedJson(text) !== undefined;

/** `\u00fc` as `ü`, in a piece of JSON that may be cut short. Control characters, quotes and backslashes stay. */
const unescaped = (text) =>
  text.replace(/\\\\|\\u([\da-f]{4})/gi, (escape, code) =>
    code && !/^00([01].|22|5c)$/i.test(code) ? String.fromCharCode(parseInt(code, 16)) : escape,
  );

/** Decodes and indents JSON, also where it was encoded twice. Other text is returned as it is. */
function readableJson(text, depth = 0) {
  const inner = /^\s*"/.test(text) ? parsedJson(text) : undefined;
  if (inner) return readableJson(inner);
  if (!isJson(text)) return text;
  const newLine = (deeper = 0) => `\n${"  ".repeat(Math.min(depth + deeper, DEEPEST_INDENT))}`;
  const string = (value) => {
    if (isJson(value)) return `"${readableJson(value.trim(), depth)}"`;
    const lines = value.split(/\r?\n/).map((each) => JSON.stringify(each).slice(1, -1));
    return `"${lines.join(newLine(1))}"`;
  };
  return text.replace(JSON_TOKEN, (token) => {
    if (token[0] === '"') return token.includes("\\") ? string(JSON.parse(token)) : token;
    if (token === "{" || token === "[") depth += 1;
    if (token === "}" || token === "]") depth -= 1;
    if (token === "{" || token === "[" || token === ",") return token + newLine();
    if (token === "}" || token === "]") return newLine() + token;
    return token === ":" ? ": " : token.trim();
  });
}

const lettersDecoded = (text) => (/^\s*["{[]/.test(text) ? unescaped(text) : text);
const jsonInBrief = (text) => oneLine(lettersDecoded(text.slice(0, 1500)));
