//! Suggests a fix for common causes of YAML syntax errors, such as tabs or an unrendered Helm
//! template.

use granit_parser::ErrorKind;

pub(super) fn for_error(kind: &ErrorKind) -> Option<&'static str> {
    match kind {
        ErrorKind::TabNotAllowed
        | ErrorKind::TabInBlockIndentation
        | ErrorKind::TabInIndentation
        | ErrorKind::TabInPlainScalar => Some("indent with spaces"),
        ErrorKind::MappingValueNotAllowed => {
            Some("check the indentation, and quote a value that holds \": \"")
        }
        ErrorKind::MissingAnchorOrAliasName | ErrorKind::UnknownAnchor => {
            Some("quote a value that starts with * or &")
        }
        _ => None,
    }
}

/// Looks for text that was pasted by mistake, such as a Markdown fence. The parser often fails a
/// line or two after the cause, so this looks at the lines above too.
pub(super) fn for_place(text: &str, offset: usize) -> Option<&'static str> {
    let end = text[offset..].find('\n').map_or(text.len(), |end| offset + end);
    text[..end].rsplit('\n').take(3).find_map(|line| match line.trim_ascii_start() {
        line if line.starts_with('#') => None,
        line if line.starts_with("```") => Some("remove the Markdown fence"),
        line if line.starts_with("//") => Some("JSON has no comments, and YAML's start with #"),
        line if line.contains("{{") => {
            Some("this looks like a template: render it with `helm template`")
        }
        line if line.contains(['\u{A0}', '\u{3000}']) => {
            Some("replace the no-break or wide spaces, here or just above, with plain ones")
        }
        _ => None,
    })
}
