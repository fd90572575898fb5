//! The forms of password hash that nginx reads in an htpasswd file.

use std::sync::LazyLock;

use aws_lc_rs::{constant_time::verify_slices_are_equal, digest};
use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use crypt3_rs::crypt;
use regex::Regex;

use super::md5_crypt::md5_crypt;

/// A costlier hash would let one Secret hold up everyone's logins.
const BCRYPT_COST_LIMIT: u32 = 15;
const SHA_ROUNDS_LIMIT: u32 = 1_000_000;
/// The work of SHA-crypt grows with the password. The bound is that of nginx's C library, musl.
const SHA_PASSWORD_LIMIT: usize = 256;
const UNKNOWN: &str = "is not a bcrypt, apr1, SHA or crypt hash";

/// The group `cost` is the work that the hash asks for.
static SHAPES: LazyLock<Vec<(Form, Regex, u32)>> = LazyLock::new(|| {
    let sha = r"\$(rounds=(?<cost>[0-9]{1,9})\$)?@{0,16}\$";
    let shapes = [
        (Form::Bcrypt, r"\$2[abxy]\$(?<cost>[0-9]{2})\$@{53}".into(), BCRYPT_COST_LIMIT),
        (Form::Md5, r"\$(apr1|1)\$[^$]{0,8}\$@{22}".into(), 0),
        (Form::Sha256, format!(r"\$5{sha}@{{43}}"), SHA_ROUNDS_LIMIT),
        (Form::Sha512, format!(r"\$6{sha}@{{86}}"), SHA_ROUNDS_LIMIT),
        (Form::Des, "@{13}".into(), 0),
    ];
    let compile = |(form, shape, limit): (Form, String, u32)| {
        Some((form, Regex::new(&format!("^{}$", shape.replace('@', "[./0-9A-Za-z]"))).ok()?, limit))
    };
    shapes.into_iter().filter_map(compile).collect()
});

pub struct PasswordHash {
    form: Form,
    text: Box<str>,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    /// `{SHA}`, and with a salt `{SSHA}`.
    Sha1,
    Bcrypt,
    /// `$apr1$` and `$1$`.
    Md5,
    Sha256,
    Sha512,
    Des,
}

impl PasswordHash {
    /// An error quotes nothing, as the text may be a password.
    pub fn parse(text: &[u8]) -> Result<Self, &'static str> {
        let text = str::from_utf8(text).map_err(|_| UNKNOWN)?;
        if let Some(password) = text.strip_prefix("{PLAIN}") {
            return Ok(Self { form: Form::Plain, text: password.into() });
        }
        if let Some(encoded) = text.strip_prefix("{SHA}").or_else(|| text.strip_prefix("{SSHA}")) {
            split_sha1(encoded).ok_or(UNKNOWN)?;
            return Ok(Self { form: Form::Sha1, text: encoded.into() });
        }
        let mut shapes = SHAPES.iter().filter(|_| text.is_ascii());
        let found =
            shapes.find_map(|(form, shape, limit)| Some((*form, shape.captures(text)?, limit)));
        let (form, groups, limit) = found.ok_or(UNKNOWN)?;
        match groups.name("cost").and_then(|cost| cost.as_str().parse::<u32>().ok()) {
            Some(cost) if cost > *limit => {
                Err("takes too long to check: the limits are cost 15, and a million rounds")
            }
            _ => Ok(Self { form, text: text.into() }),
        }
    }

    /// Whether a check takes long enough to hold up other requests.
    pub fn is_slow(&self) -> bool {
        !matches!(self.form, Form::Plain | Form::Sha1)
    }

    /// Differs between hashes that take different passwords.
    pub fn as_bytes(&self) -> &[u8] {
        self.text.as_bytes()
    }

    // The weak forms are deprecated for making new hashes, but we only check existing ones.
    #[allow(deprecated)]
    pub fn matches(&self, password: &[u8]) -> bool {
        let text = &*self.text;
        let is_same =
            |made: &str| verify_slices_are_equal(made.as_bytes(), text.as_bytes()).is_ok();
        match self.form {
            Form::Plain => is_sha1_of(sha1(text.as_bytes()).as_ref(), password),
            Form::Sha1 => split_sha1(text)
                .is_some_and(|(digest, salt)| is_sha1_of(&digest, &[password, &salt].concat())),
            Form::Bcrypt => bcrypt::verify(password, text).unwrap_or(false),
            Form::Md5 => is_same(&md5_crypt(text, password)),
            Form::Sha256 | Form::Sha512 if password.len() > SHA_PASSWORD_LIMIT => false,
            Form::Sha256 => crypt::sha256::hash_with(text, password).is_ok_and(|it| is_same(&it)),
            Form::Sha512 => crypt::sha512::hash_with(text, password).is_ok_and(|it| is_same(&it)),
            Form::Des => crypt::unix::hash_with(text, password).is_ok_and(|it| is_same(&it)),
        }
    }
}

fn sha1(bytes: &[u8]) -> digest::Digest {
    digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, bytes)
}

fn is_sha1_of(digest: &[u8], bytes: &[u8]) -> bool {
    verify_slices_are_equal(digest, sha1(bytes).as_ref()).is_ok()
}

/// The digest and the salt.
fn split_sha1(encoded: &str) -> Option<(Vec<u8>, Vec<u8>)> {
    let decoded = STANDARD_PAD_INDIFFERENT.decode(encoded).ok()?;
    let (digest, salt) = decoded.split_at_checked(digest::SHA1_OUTPUT_LEN)?;
    Some((digest.into(), salt.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_that_is_cut_short_or_too_costly_is_refused() {
        let bcrypt = |cost| format!("$2y${cost}${}", "a".repeat(53));
        let sha = |rounds| format!("$5$rounds={rounds}$salt${}", "a".repeat(43));
        for text in [bcrypt("15"), sha("1000000")] {
            assert!(PasswordHash::parse(text.as_bytes()).is_ok(), "{text}");
        }
        let (bcrypt, sha) = (bcrypt("16"), sha("1000001"));
        for text in ["", "secret", "ab", "$apr1$salt$", "$2y$05$", "{SHA}", "{SHA}é", &bcrypt, &sha]
        {
            assert!(PasswordHash::parse(text.as_bytes()).is_err(), "{text}");
        }
    }
}
