//! Splits nginx configuration text into directives, each with its arguments and perhaps a block.

use std::{iter::Peekable, str::Chars};

use super::SnippetError;

const DEPTH_LIMIT: usize = 16;
const DIRECTIVE_LIMIT: usize = 4096;

/// One directive, such as `return 403;` or `if (...) { ... }`.
#[derive(Debug, PartialEq)]
pub(crate) struct Directive {
    pub name: String,
    /// The arguments, without their quotes.
    pub words: Vec<String>,
    pub block: Option<Vec<Directive>>,
    pub position: (u32, u32),
}

struct Reader<'a> {
    characters: Peekable<Chars<'a>>,
    position: (u32, u32),
    directives: usize,
}

pub(super) fn parse(text: &str) -> Result<Vec<Directive>, SnippetError> {
    Reader { characters: text.chars().peekable(), position: (1, 1), directives: 0 }.block(None, 0)
}

impl Reader<'_> {
    /// `opened` is the position of the directive that opened the block, or `None` at the top level.
    fn block(
        &mut self,
        opened: Option<(u32, u32)>,
        depth: usize,
    ) -> Result<Vec<Directive>, SnippetError> {
        let mut directives = Vec::new();
        loop {
            match (self.peek_past_space(), opened) {
                (None, None) => return Ok(directives),
                (None, Some(opened)) => return Err(fault(opened, "this block is never closed")),
                (Some('}'), Some(_)) => {
                    self.next();
                    return Ok(directives);
                }
                (Some(stray @ ('}' | '{' | ';')), _) => {
                    return Err(fault(self.position, format!("unexpected `{stray}`")));
                }
                _ => directives.push(self.directive(depth)?),
            }
        }
    }

    fn directive(&mut self, depth: usize) -> Result<Directive, SnippetError> {
        let position = self.position;
        self.directives += 1;
        if self.directives > DIRECTIVE_LIMIT {
            return Err(fault(
                position,
                format!("a snippet may hold {DIRECTIVE_LIMIT} directives"),
            ));
        }
        let mut directive =
            Directive { name: self.word()?, words: Vec::new(), block: None, position };
        loop {
            match self.peek_past_space() {
                None | Some('}') => return Err(fault(position, "this directive lacks its `;`")),
                Some(';') => {
                    self.next();
                    return Ok(directive);
                }
                // The block holds Lua code, which cannot be parsed as directives.
                Some('{') if directive.name.contains("_by_lua") => {
                    return Err(fault(position, "Lua is not supported"));
                }
                Some('{') if depth == DEPTH_LIMIT => {
                    return Err(fault(
                        position,
                        format!("blocks may be nested {DEPTH_LIMIT} deep"),
                    ));
                }
                Some('{') => {
                    self.next();
                    directive.block = Some(self.block(Some(position), depth + 1)?);
                    return Ok(directive);
                }
                Some(_) => directive.words.push(self.word()?),
            }
        }
    }

    fn word(&mut self) -> Result<String, SnippetError> {
        let start = self.position;
        let quote = self.characters.peek().copied().filter(|first| matches!(first, '"' | '\''));
        if quote.is_some() {
            self.next();
        }
        let mut word = String::new();
        loop {
            let ends_bare_word =
                |next: char| is_space(next) || next == ';' || next == '{' && !word.ends_with('$');
            if quote.is_none() && self.characters.peek().is_none_or(|next| ends_bare_word(*next)) {
                return Ok(word);
            }
            match self.next() {
                None => return Err(fault(start, "this quote is never closed")),
                next if next == quote => break,
                Some('\\') => match self.next() {
                    Some(plain @ ('"' | '\'' | '\\')) => word.push(plain),
                    Some('t') => word.push('\t'),
                    Some('r') => word.push('\r'),
                    Some('n') => word.push('\n'),
                    other => word.extend(['\\'].into_iter().chain(other)),
                },
                Some(next) => word.push(next),
            }
        }
        match self.characters.peek() {
            Some(&next) if !is_space(next) && !matches!(next, ';' | '{' | ')') => {
                Err(fault(self.position, format!("unexpected {next:?} after a quote")))
            }
            _ => Ok(word),
        }
    }

    fn peek_past_space(&mut self) -> Option<char> {
        let mut is_comment = false;
        loop {
            match *self.characters.peek()? {
                '#' => is_comment = true,
                '\n' => is_comment = false,
                next if is_comment || is_space(next) => {}
                next => return Some(next),
            }
            self.next();
        }
    }

    fn next(&mut self) -> Option<char> {
        let next = self.characters.next()?;
        let (line, column) = self.position;
        self.position = if next == '\n' { (line + 1, 1) } else { (line, column + 1) };
        Some(next)
    }
}

fn is_space(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\r' | '\n')
}

fn fault(position: (u32, u32), message: impl Into<String>) -> SnippetError {
    SnippetError { position, message: message.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_lose_their_quotes_and_escapes_and_comments_are_skipped() {
        let parsed = parse("# a; b\r\n  if ($a ~ \"x{2}\\\"\") { set $b ${a}#\\.; } # {").unwrap();
        assert_eq!((&*parsed[0].name, parsed[0].position), ("if", (2, 3)));
        assert_eq!(parsed[0].words, ["($a", "~", "x{2}\"", ")"]);
        assert_eq!(parsed[0].block.as_ref().unwrap()[0].words, ["$b", "${a}#\\."]);
    }

    #[test]
    fn a_fault_names_its_line_and_column() {
        for (text, position) in [
            ("a;\nb", (2, 1)),
            ("a;\n}\nb;", (2, 1)),
            ("a {\n b; ", (1, 1)),
            ("a 'b;", (1, 3)),
            ("a 'b'c;", (1, 6)),
            (&"a{".repeat(10_000), (1, 33)),
        ] {
            assert_eq!(parse(text).unwrap_err().position, position, "{text:.20}");
        }
    }
}
