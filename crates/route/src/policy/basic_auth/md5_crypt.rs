//! MD5-crypt, which as `$apr1$` is what htpasswd makes by default.

use md5::{Digest, Md5};

const ALPHABET: &[u8; 64] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
/// The digest's bytes, in the groups in which they are printed.
const GROUPS: [&[usize]; 6] =
    [&[0, 6, 12], &[1, 7, 13], &[2, 8, 14], &[3, 9, 15], &[4, 10, 5], &[11]];

/// Hashes `password` with the scheme and salt of `model`, which is `$SCHEME$SALT$DIGEST`.
pub(super) fn md5_crypt(model: &str, password: &[u8]) -> String {
    let mut fields = model.split('$').skip(1);
    let scheme = format!("${}$", fields.next().unwrap_or_default());
    let salt = fields.next().unwrap_or_default();

    let filler = md5(&[password, salt.as_bytes(), password]);
    let filler: Vec<u8> = filler.into_iter().cycle().take(password.len()).collect();
    let bits = (0..usize::BITS - password.len().leading_zeros()).map(|at| password.len() >> at & 1);
    let bits: Vec<u8> = bits.map(|bit| if bit == 1 { 0 } else { password[0] }).collect();
    let mut digest = md5(&[password, scheme.as_bytes(), salt.as_bytes(), &filler, &bits]);
    for round in 0..1000 {
        let (first, last) =
            if round % 2 == 1 { (password, &digest[..]) } else { (&digest[..], password) };
        let salt = if round % 3 == 0 { "" } else { salt };
        digest = md5(&[first, salt.as_bytes(), if round % 7 == 0 { b"" } else { password }, last]);
    }

    let mut text = format!("{scheme}{salt}$");
    for group in GROUPS {
        let value = group.iter().fold(0, |value, &at| value << 8 | usize::from(digest[at]));
        text.extend((0..=group.len()).map(|at| char::from(ALPHABET[value >> (6 * at) & 63])));
    }
    text
}

fn md5(parts: &[&[u8]]) -> [u8; 16] {
    parts.iter().fold(Md5::new(), Digest::chain_update).finalize().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_and_long_passwords_hash_as_with_openssl() {
        for (password, hash) in [
            ("", "$apr1$s$e2aCb9PLCjZ2t55SoAxXn."),
            ("ä password that is longer than two digests", "$apr1$s$Ie1gY1Rlc0.3LtitnF0oE1"),
        ] {
            assert_eq!(md5_crypt(hash, password.as_bytes()), hash);
        }
    }
}
