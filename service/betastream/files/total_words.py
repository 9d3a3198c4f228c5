"""Labels by which a row says that it is a total. They only spare the arithmetic, which needs no language."""

import re

_WORD = (
    r"(grand |sub-?)?totals?|sum|summe|gesamt(summe|ergebnis)?|ergebnis|totale|totaal|total g[eé]n[eé]ral"
    r"|합계|총계|요약|合計|总计|toplam|итого|всего"
)
_ALL = ("All", "Alle", "Tous", "Todos", "전체")
# In a column that breaks an ad down, such as its placement, these mark the row that sums the others.
WHOLE_BREAKDOWN = {*_ALL, "Total", "TOTAL", "total", "Subtotal", "Gesamt", "Totale", "Totaal", "합계", "合計"}
# "Total", "All" or "Total - Care" may also be the name of an ad.
BARE = re.compile(rf"({_WORD}|{'|'.join(_ALL)})\s?:?|({_WORD})( - | \u2013 | \u2014 | \().+", re.IGNORECASE)
# "Total: Account" or "Total of 12 ads" is surely a total.
QUALIFIED = re.compile(rf"({_WORD})(\s?:| of \d).+", re.IGNORECASE)
SUBTOTAL = re.compile(rf".+ ({_WORD})", re.IGNORECASE)
