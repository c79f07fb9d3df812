"""Looking at a table in tests."""

import io

import xlsxwriter


def values(table):
    return table.unchecked().frame(table.names).to_dict(as_series=False)


def notices(table):
    return {notice.code: notice.message for notice in table.upload_notices()}


def workbook(**sheets):
    """An xlsx file, from lists of rows by sheet name."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return file.getvalue()
