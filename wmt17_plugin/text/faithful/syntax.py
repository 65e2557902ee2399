"""What in a line is not language: tags, addresses, entities, placeholders and identifiers."""

import re

_VALUE = r""" ?= ?(?:"[^"]*"|'[^']*'|[^ "'<>]+)"""
_ATTRIBUTE = rf"\s+[\w:.-]+(?:{_VALUE})?"
_SWITCH = " (?:disabled|checked|selected|hidden|required|readonly|nowrap|multiple|open|controls)"
_SCRIPT = r"<su[bp]>[^<>]{1,20}</su[bp]>"
_FILE_ENDS = "com|org|net|io|de|txt|md|py|js|json|ya?ml|toml|xml|html?|csv|pdf|png|jpe?g|exe|zip|sh"
GAP = r"(?<![ \r])[ \r]*[\t\n][\t\n\r ]*"  # white space that a translation keeps
_PRINTF = (
    r"[-+#0,']{0,3}(?:\d{1,3}|\*)?(?:\.(?:\d{1,2}|\*))?"
    r"(?:(?:hh?|ll?|[zjt])?[sSdiufFxXorcgGeEp@](?:%%)?|<PRI\w{2,12}>)"
)
UNNUMBERED = re.compile(rf"%{_PRINTF}|\{{(?:[:!][^{{}}]*)?\}}")  # which take arguments in order
_KINDS = {
    # H<sub>2</sub>O and 10<sup>3</sup> would fuse without their tags.
    "formula": rf"(?<!\w)(?:\w{{1,20}}(?:{_SCRIPT}\w{{1,20}}){{1,9}}(?:{_SCRIPT})?"
    rf"|[^\W\d]{{1,2}}{_SCRIPT})",
    # XLIFF's own elements hold code, and no text.
    "mark": rf"{_SCRIPT}|<(?P<code>bpt|ept|it|ph)(?= [^<>]{{0,200}}\bi(?:d)?=)[^<>/]{{1,200}}>"
    r"[^<>]{0,500}</(?P=code)>|\\[nrt]|(?<!\S)[:;]-?[()DP](?!\S)",
    "gap": GAP,
    # "a<b and c>d" has no attribute with a value.
    "tag": r"(?:<|&lt;)(?P<closes>/?)(?P<name>[A-Za-z][\w:.-]{0,40}|\d{1,3})"
    rf"(?:(?=[^<>=]{{1,200}}=)(?:{_ATTRIBUTE}){{1,50}}|(?:{_SWITCH}){{1,5}})?"
    r" ?(?P<is_void>/?)(?:>|&gt;)|<[!?][^<>]{1,2000}>",
    "link": r"!?\[(?=[^\[\]]{1,500}\]\([^ ()]{1,2000}\))",  # Markdown's, which is a pair of tags
    "link_end": r"\]\([^ ()]{1,2000}\)",
    # What stands between the branches of an ICU message.
    "branch": r"\{\w{1,40}, ?(?:plural|select\w{0,7}), ?(?:offset:\d )?=?\w{1,20} ?\{"
    r"|\} ?=?\w{1,20} ?\{|\} ?\}",
    # Closing punctuation is the sentence's, and so is a bracket that the address did not open.
    "address": r"(?<!\w)(?i:[a-z][a-z+]{1,15}://|www\.|mailto:|[a-z]:\\)"
    r"(?:[^\s<>\"„“”«»\0()\[\]{}]|[(\[{][^\s<>\0()]{0,200}?[)\]}])+(?<![.,;:!?'’…])"
    r"|(?<![\w.+%-])[\w.+%-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+",
    "entity": r"&(?:[A-Za-z][A-Za-z\d]{1,30}|#\d{1,7}|#[xX][\dA-Fa-f]{1,6});",
    "placeholder": r"(?<!\d)%[A-Za-z_]{3,40}%|%%|(?<=\{)#"
    rf"|(?<!\d)%(?:(?:\d{{1,2}}\$|\(\w{{1,40}}\))?{_PRINTF}|\d\b|[A-Za-z])"
    r"|\$[1-9](?![.,]?\d|\w| \w+illi)|\{ [$-][\w.-]{1,60} \}"
    r"|\{\{[^{}\0]{1,80}\}\}|\{%[^{}\0]{1,80}%\}"
    r"|[$%#]?\{[\w.\[\]$-]{0,60}(?:[:!,][^{}\0]{1,30})?\}"
    r"|(?<!\w)(?!(?<=\d )\$[A-Z]{2}\b|\$[A-Z]{1,2}\d)\$[A-Za-z_]\w{0,60}\$?",  # but no 50 $US
    "identifier": r"`[^`\0]{1,200}`|(?<![\w./-])(?:[A-Za-z\d]{1,40}(?:_{1,2}[A-Za-z\d]{1,40}){1,20}"
    rf"(?:\.(?:{_FILE_ENDS}))?|[A-Za-z][\w./-]{{0,80}}\.(?:{_FILE_ENDS}))(?![\w@])"
    # A command's option, and a path.
    r"|(?<![^\s(\[|'\"‘“„])(?:--[a-z][\w-]{0,60}(?:=[\w/-]{1,60})?(?<!-)"
    r"|(?a:(?:~|\.\.?|/[\w.-]{1,60})/\.?[A-Za-z][\w./-]{0,200})(?<![.-]))",
}
BULLETS = re.compile(
    r"^(?:(?:[-*+•·‣◦▪–—]|>+|#{1,6}|\[[ xX]\]|\(?(?:\d{1,3}|[a-z]|[ivx]{1,4})\)"
    r"|\d\.|\d{1,3}(?:\.\d{1,2}){0,4}\.(?! [a-z])|[a-z]\.(?! [A-Za-z]\.)"
    r"|\d\d?(?:\.\d\d?){1,4}(?= [A-Z][^.!?]*$)) ){1,5}"  # the last is a heading's number
)
MARKUP = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()))
MAYBE_MARKUP = re.compile(r"[<&%{}$@:;\\\]`_/\t\n]|\.[a-z]|--|(?i:www)")
