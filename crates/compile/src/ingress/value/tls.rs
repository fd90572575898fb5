//! Parses lists of TLS versions and ciphers, in nginx's and OpenSSL's words.

use lodesman_route::{Offer, tls::offer::SUITES};

use super::{Invalid, expected, remark};

pub(crate) fn set_protocols(offer: &mut Offer, text: &str) -> Result<(), Invalid> {
    let (known, others): (Vec<_>, Vec<_>) =
        text.split_whitespace().partition(|word| matches!(*word, "TLSv1.2" | "TLSv1.3"));
    if known.is_empty() {
        return Err(expected("TLSv1.2, TLSv1.3 or both, with a space between", text));
    }
    offer.lacks_tls12 = !known.contains(&"TLSv1.2");
    offer.lacks_tls13 = !known.contains(&"TLSv1.3");
    left_out(&others)
}

pub(crate) fn set_ciphers(offer: &mut Offer, text: &str) -> Result<(), Invalid> {
    let (mut chosen, mut banned, mut others) = (Vec::new(), Vec::new(), Vec::new());
    for entry in text.split([':', ',', ' ', '\n', '\'', '"']).filter(|it| !it.is_empty()) {
        let terms = entry.trim_start_matches(['!', '-', '+']).split('+');
        let is_meant = |index: &usize| terms.clone().all(|term| means(term, SUITES[*index].0));
        let meant: Vec<_> = (0..SUITES.len()).filter(is_meant).collect();
        match entry.as_bytes()[0] {
            b'!' => banned.extend(meant),
            b'-' => chosen.retain(|index| !meant.contains(index)),
            b'+' => chosen.sort_by_key(|index| meant.contains(index)),
            _ if meant.is_empty() => others.push(entry),
            _ => {
                let new: Vec<_> = meant.into_iter().filter(|it| !chosen.contains(it)).collect();
                chosen.extend(new);
            }
        }
    }
    chosen.retain(|index| !banned.contains(index));
    if chosen.is_empty() {
        return Err(expected("a cipher of TLS 1.2 with ECDHE, and AES-GCM or ChaCha20", text));
    }
    offer.ciphers = Some(chosen.into());
    left_out(&others)
}

fn means(term: &str, suite: &str) -> bool {
    match term {
        "ALL" | "DEFAULT" | "HIGH" | "TLSv1.2" => true,
        "ECDH" | "ECDHE" | "EECDH" | "kECDHE" | "kEECDH" => true,
        "aRSA" => suite.contains("-RSA-"),
        "aECDSA" | "ECDSA" => suite.contains("-ECDSA-"),
        "AESGCM" => suite.contains("-GCM-"),
        "AES" | "AES128" | "AES256" | "CHACHA20" => suite.contains(term),
        _ => term == suite,
    }
}

fn left_out(words: &[&str]) -> Result<(), Invalid> {
    match words {
        [] => Ok(()),
        _ => {
            Err(remark(format!("not supported, and left out: {}", words.join(" ").escape_debug())))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cipher_list_is_read_as_openssl_reads_it() {
        let lists: [(&str, &[usize]); 5] = [
            ("ECDHE-RSA-AES256-GCM-SHA384:ECDHE-RSA-AES128-GCM-SHA256", &[3, 1]),
            ("HIGH:!aNULL:!MD5:!RSA", &[0, 1, 2, 3, 4, 5]),
            ("EECDH+AESGCM:-AES128:CHACHA20+aRSA", &[2, 3, 5]),
            ("!aRSA:ALL:+AES128", &[2, 4, 0]),
            ("AES128:-aRSA:aRSA+AES", &[0, 1, 3]),
        ];
        for (text, chosen) in lists {
            let mut offer = Offer::default();
            set_ciphers(&mut offer, text).unwrap();
            assert_eq!(offer.ciphers.as_deref(), Some(chosen), "{text}");
        }
        for text in ["DHE-RSA-AES128-GCM-SHA256", "ALL:!HIGH", "!", "é"] {
            assert!(!set_ciphers(&mut Offer::default(), text).unwrap_err().is_applied, "{text}");
        }
    }
}
