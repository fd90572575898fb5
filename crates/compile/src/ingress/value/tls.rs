//! Parses lists of TLS versions, ciphers and key exchanges, in nginx's and OpenSSL's words.

use lodesman_route::{
    Offer,
    tls::offer::{GROUPS, SUITES},
};

use super::{Invalid, expected, remark, unquoted};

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
    for entry in entries(text) {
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

pub(crate) fn set_groups(offer: &mut Offer, text: &str) -> Result<(), Invalid> {
    let (mut lacks, mut others) = ([text != "auto"; GROUPS.len()], Vec::new());
    for entry in unquoted(text).split(':').filter(|_| text != "auto") {
        let is_meant = |name: &&str| name.eq_ignore_ascii_case(entry);
        match GROUPS.iter().position(|(names, _)| names.iter().any(is_meant)) {
            Some(index) => lacks[index] = false,
            None => others.push(entry),
        }
    }
    // TLS 1.2 cannot work without a curve.
    if !lacks[1..].contains(&false) {
        return Err(expected("auto, or a list with X25519, prime256v1 or secp384r1", text));
    }
    offer.lacks_groups = lacks;
    left_out(&others)
}

/// Like [`set_ciphers`], for the list that is offered to clients.
pub(crate) fn set_ciphers_for_clients(offer: &mut Offer, text: &str) -> Result<(), Invalid> {
    // ingress-nginx offers none of these either. Its DHE ciphers need `ssl-dh-param`, which gets a
    // warning of its own, and the ciphers of TLS 1.3 cannot be chosen.
    let is_moot = |entry: &&str| ["DHE-", "TLS_", "@"].iter().any(|start| entry.starts_with(start));
    let entries: Vec<_> = entries(text).filter(|entry| !is_moot(entry)).collect();
    set_ciphers(offer, &entries.join(":"))?;
    let bans_cbc = entries.iter().any(|entry| matches!(*entry, "!CBC" | "!SHA384"));
    let has_cbc = |entry: &&&str| {
        !entry.starts_with(['!', '-', '+']) && !entry.contains("GCM") && !entry.contains("CHACHA20")
    };
    match entries.iter().find(has_cbc).filter(|_| !bans_cbc) {
        Some(entry) => {
            Err(remark(format!("not supported, and left out: the CBC ciphers of {entry}")))
        }
        None => Ok(()),
    }
}

fn entries(text: &str) -> impl Iterator<Item = &str> {
    text.split([':', ',', ' ', '\n', '\'', '"']).filter(|entry| !entry.is_empty())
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
