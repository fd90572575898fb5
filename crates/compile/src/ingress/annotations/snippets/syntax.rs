//! Splits nginx configuration text into directives, each with its arguments and perhaps a block.

use std::{iter::Peekable, str::Chars};

use super::SnippetError;

const DEPTH_LIMIT: usize = 16;
const DIRECTIVE_LIMIT: usize = 4096;
/// Each entry of a `map` or a `geo` is a directive, and such lists can be long.
const HTTP_DIRECTIVE_LIMIT: usize = 100_000;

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
    /// The text is the ConfigMap's `http-snippet`.
    is_http: bool,
}

pub(crate) fn parse(text: &str) -> Result<Vec<Directive>, SnippetError> {
    Reader::new(text, false).block(None, 0)
}

/// Like [`parse`], for the `http-snippet`. Its directives are judged one by one, so a block of Lua
/// is skipped, and comes back as an empty block.
pub(crate) fn parse_http(text: &str) -> Result<Vec<Directive>, SnippetError> {
    Reader::new(text, true).block(None, 0)
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, is_http: bool) -> Self {
        Self { characters: text.chars().peekable(), position: (1, 1), directives: 0, is_http }
    }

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
        let limit = if self.is_http { HTTP_DIRECTIVE_LIMIT } else { DIRECTIVE_LIMIT };
        if self.directives > limit {
            return Err(fault(position, format!("a snippet may hold {limit} directives")));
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
                Some('{') if self.is_http && directive.name.contains("_by_lua") => {
                    self.skip_lua().ok_or_else(|| fault(position, "this block is never closed"))?;
                    return Ok(Directive { block: Some(Vec::new()), ..directive });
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

    /// Reads up to the brace that closes the next one. Braces in strings and comments do not count.
    fn skip_lua(&mut self) -> Option<()> {
        let mut depth = 0;
        loop {
            match (self.next()?, self.characters.peek().copied()) {
                ('{', _) => depth += 1,
                ('}', _) if depth == 1 => return Some(()),
                ('}', _) => depth -= 1,
                ('[', Some('[')) => self.skip_past("]]")?,
                ('-', Some('-')) => {
                    let is_long = self.characters.clone().take(3).eq("-[[".chars());
                    self.skip_past(if is_long { "]]" } else { "\n" })?;
                }
                (quote @ ('"' | '\''), _) => loop {
                    match self.next()? {
                        '\\' => self.next()?,
                        next if next == quote => break,
                        next => next,
                    };
                },
                _ => {}
            }
        }
    }

    fn skip_past(&mut self, end: &str) -> Option<()> {
        let mut skipped = String::new();
        while !skipped.ends_with(end) {
            skipped.push(self.next()?);
        }
        Some(())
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
