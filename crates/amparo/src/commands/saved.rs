//! Reading a response as `curl -i` saves it, and as people then edit or paste it.

use amparo_core::content;
use bytes::Bytes;
use http::header::CONTENT_ENCODING;
use http::{HeaderName, HeaderValue, Response, StatusCode};

fn starts_a_head(bytes: &[u8]) -> bool {
    let mut words = bytes.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    words.next().and_then(|word| word.get(..5)).is_some_and(|start| start.eq_ignore_ascii_case(b"HTTP/"))
        && words.next().is_some_and(|word| StatusCode::from_bytes(word).is_ok())
}

/// The last response in `bytes`: curl also writes the heads of a `100 Continue`, a proxy's tunnel and redirects.
pub fn parse(bytes: &[u8]) -> Result<Response<Bytes>, String> {
    let whole = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    if !starts_a_head(whole) {
        return Err(
            "it does not start with a status line such as `HTTP/1.1 429`; save the response with `curl -i`, as UTF-8"
                .into(),
        );
    }
    let (mut response, mut rest) = (Response::new(()), whole);
    while starts_a_head(rest) {
        let line_number =
            |rest: &[u8]| whole[..whole.len() - rest.len()].iter().filter(|byte| **byte == b'\n').count() + 1;
        rest = rest.trim_ascii_start();
        response = head(&mut rest).map_err(|reason| format!("line {}: {reason}", line_number(rest)))?;
    }
    // `curl --compressed` decodes the body and leaves the header.
    if str::from_utf8(rest).is_ok() {
        response.headers_mut().remove(CONTENT_ENCODING);
    }
    // Editors drop the blank line that ends an event.
    let ending = if content::is_event_stream(response.headers()) { &b"\n\n"[..] } else { b"" };
    Ok(response.map(|()| [rest, ending].concat().into()))
}

/// Reads one head. On an error, `rest` starts at the line at fault.
fn head(rest: &mut &[u8]) -> Result<Response<()>, &'static str> {
    let mut response = Response::new(());
    for (index, whole_line) in rest.split_inclusive(|byte| *byte == b'\n').enumerate() {
        let line = whole_line.trim_ascii();
        if line.contains(&b'\r') {
            return Err("lines end in a lone carriage return; save the file with LF or CRLF");
        }
        if index == 0 {
            let code = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).nth(1).unwrap_or_default();
            *response.status_mut() = StatusCode::from_bytes(code).map_err(|_| "the status line has no status code")?;
        } else if !line.is_empty() {
            const NOT_A_HEADER: &str = "this is not a header; a blank line must stand between the headers and the body";
            let (name, value) = line.split_at(line.iter().position(|byte| *byte == b':').ok_or(NOT_A_HEADER)?);
            let name = HeaderName::from_bytes(name.trim_ascii()).map_err(|_| NOT_A_HEADER)?;
            let value =
                HeaderValue::from_bytes(value[1..].trim_ascii()).map_err(|_| "the header holds a control character")?;
            response.headers_mut().try_append(name, value).map_err(|_| "there are too many headers")?;
        }
        *rest = &rest[whole_line.len()..];
        if line.is_empty() {
            break;
        }
    }
    Ok(response)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_response_reads_the_same_however_it_was_saved() {
        for text in [
            "HTTP/1.1 429 Too Many Requests\r\nRetry-After: 3\r\n\r\n{}",
            "HTTP/2 429 \nretry-after:3\n\n{}",
            "\u{feff}\n  http/1.1  429\nRETRY-AFTER : 3 \n \n{}",
            "HTTP/1.1 200 Connection established\r\n\r\nHTTP/1.1 100 Continue\r\n\r\nHTTP/2 429\r\nretry-after: 3\r\n\r\n{}",
            "HTTP/2 429\nretry-after: 3\ncontent-encoding: gzip\n\n{}",
        ] {
            let response = parse(text.as_bytes()).unwrap();
            assert_eq!((response.status().as_u16(), response.headers().len()), (429, 1), "{text}");
            assert_eq!(response.headers()["retry-after"], "3");
            assert_eq!(response.body(), "{}");
        }
    }

    #[test]
    fn what_is_not_a_response_is_named() {
        assert!(parse(b"{\"error\": 1}").unwrap_err().contains("curl -i"));
        assert!(parse(b"HTTP/1.1 429 \ra: b\r\r{}").unwrap_err().contains("carriage return"));
        assert!(parse(b"HTTP/1.1 OK\n").unwrap_err().contains("status line"));
        assert_eq!(parse(b"HTTP/1.1 505\n\nHTTP/2 is required").unwrap().body(), "HTTP/2 is required");
        assert!(parse(b"HTTP/1.1 200\na: b\n{\"ok\": false}").unwrap_err().starts_with("line 3: this is not a header"));
    }
}
