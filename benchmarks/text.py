def text_report(*a):
    return ""
