// Colours for SQL and YAML. They are only for the eye: the server alone decides where a statement ends.

const keywords = new Set(
  `add all alter analyze and anti any apply as asc asof at attach begin between branch by call cascade case cast changes check
  checkpoint column columns comment commit conflict constraint copy create cross cube database default delete desc describe distinct
  do drop else end escape except exclude exists explain filter first following for foreign from full function glob group grouping
  having if ilike in index inner insert intersect interval into is join key last lateral left like limit macro matched materialized
  merge natural not nothing nulls offset on or order outer over overwrite partition partitioned pivot positional pragma preceding
  primary qualify recursive references refresh rename replace reset returning right rollback rollup row rows sample schema select
  semi set show similar snapshot summarize table tables tag temp temporary then to transaction truncate try_cast unbounded union
  unique unpivot update use using values view when where window with
  bigint blob boolean date decimal double float int integer json smallint struct time timestamp timestamptz uuid varchar`.split(/\s+/),
);
const constants = new Set(["true", "false", "null"]);

// A group's name is the class of its text. A quote or a comment that is not closed reaches to the end.
const anyOf = (flags, ...patterns) => new RegExp(patterns.map((pattern) => pattern.source).join("|"), flags);
const patterns = {
  sql: anyOf(
    "giu",
    /(?<comment>--.*|\/\*[^]*?(?:\*\/|$))/,
    /(?<string>e'(?:[^'\\]+|\\[^]?)*'?|'[^']*'?|(?<tag>\$(?:[a-z_]\w*)?\$)[^]*?(?:\k<tag>|$))/,
    /(?<name>"[^"]*"?)/,
    /(?<word>[\p{L}_][\p{L}\p{N}_$]*)/u,
    /(?<constant>\d[\d_]*(?:\.\d*)?(?:e[+-]?\d+)?)/,
  ),
  yaml: anyOf(
    "gm",
    /(?<comment>(?<!\S)#.*)/,
    /(?<keyword>(?<![^\s{,])\w[\w.-]*(?=:(?:\s|$)))/,
    /(?<string>(?<![^\s[{,])(?:"(?:[^"\\\n]+|\\.)*"?|'[^'\n]*'?))/,
    /(?<call>\$\{\w+\})/,
    /(?<constant>(?<![^\s[{,])(?:true|false|null|-?\d+(?:\.\d+)?)(?![^\s,\]}]))/,
  ),
};

function kindOfWord(word, following) {
  if (constants.has(word)) return "constant";
  if (keywords.has(word)) return "keyword";
  return following === "(" ? "call" : "";
}

// pieces cuts the text between two offsets into [text, class] pairs. Plain text has an empty class.
export function pieces(language, text, from, to) {
  const found = [];
  let at = from;
  for (const match of text.slice(0, to).matchAll(patterns[language])) {
    const end = match.index + match[0].length;
    if (end <= from) continue;
    let kind = Object.keys(match.groups).find((group) => match.groups[group] !== undefined);
    if (kind === "word") kind = kindOfWord(match[0].toLowerCase(), text[end]);
    if (!kind) continue;
    const start = Math.max(match.index, from);
    found.push([text.slice(at, start), ""], [text.slice(start, end), kind]);
    at = end;
  }
  return [...found, [text.slice(at, to), ""]];
}
