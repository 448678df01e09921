from sarjax.reports.tables import ReportTable


def test_latex_escapes_special_characters():
    assert ReportTable(["run", "F1"], [[r"a_b & 5% \input{x}", 0.5]], "A note.").latex().splitlines() == [
        r"% Requires \usepackage{booktabs}.",
        r"% A note.",
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"run & F1 \\",
        r"\midrule",
        r"a\_b \& 5\% \textbackslash{}input\{x\} & 0.500 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_to_markdown_escapes_separators_html_code_and_links():
    markdown = ReportTable(["run"], [["a|b <i> `c` [d](e) [f]"]]).to_markdown()
    assert markdown.splitlines()[2] == r"| a\|b \<i> \`c\` [d\](e) [f] |"


def test_save_writes_only_the_table_and_its_note_as_markdown(tmp_path):
    table = ReportTable(["run", "F1"], [["a", 0.5]], "A note.")
    table.save(tmp_path / "table")
    assert (tmp_path / "table.md").read_text() == table.to_markdown() + "\n"
