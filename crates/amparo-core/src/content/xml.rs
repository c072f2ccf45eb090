//! XML paths such as `/Envelope/Body/Fault/faultcode`, `//Err/Code` and `//result/@status`.

use std::fmt;
use std::ops::Range;

use roxmltree::Node;
use xmlparser::{ElementEnd, Token, Tokenizer};

use super::Document;

const MAX_DEPTH: usize = 128;
const MAX_ATTRIBUTES: usize = 256;
const MAX_NAMESPACES: usize = 256;

/// `None` past a limit, and for any document with a DTD, so no entity is ever expanded.
pub(super) fn parse(text: &str) -> Option<roxmltree::Document<'_>> {
    // Building the tree is quadratic in attributes and in the namespaces in scope, so they are counted first.
    let (mut attributes, mut namespaces, mut open) = (0, 0, Vec::new());
    for token in Tokenizer::from(text) {
        match token.ok()? {
            Token::ElementStart { .. } => {
                attributes = 0;
                open.push(namespaces);
            }
            Token::Attribute { prefix, .. } => {
                attributes += 1;
                namespaces += usize::from(prefix == "xmlns");
            }
            Token::ElementEnd { end: ElementEnd::Close(..) | ElementEnd::Empty, .. } => namespaces = open.pop()?,
            _ => {}
        }
        if open.len() > MAX_DEPTH || attributes > MAX_ATTRIBUTES || namespaces > MAX_NAMESPACES {
            return None;
        }
    }
    roxmltree::Document::parse(text).ok()
}

/// Steps by local name: namespaces and their prefixes are ignored.
#[derive(Clone, Debug, PartialEq)]
pub struct XmlPath {
    text: String,
    steps: Vec<Step>,
    attribute: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
struct Step {
    /// At any depth below the step before.
    deep: bool,
    name: String,
}

impl XmlPath {
    pub fn parse(text: &str) -> Result<XmlPath, String> {
        let text = text.trim();
        let wrong = || format!("`{text}` is not an XML path such as `/a/b`, `//b` or `//b/@c`");
        let local = |name: &str| {
            let name = name.rsplit(':').next().unwrap_or(name);
            let plain = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
            (plain || name == "*").then(|| name.to_owned()).ok_or_else(wrong)
        };
        let (mut rest, attribute) = match text.rsplit_once("/@") {
            Some((elements, name)) => (elements, Some(local(name)?)),
            None => (text, None),
        };
        let mut steps = Vec::new();
        while !rest.is_empty() || steps.is_empty() {
            let deep = rest.starts_with("//");
            rest = rest.strip_prefix(if deep { "//" } else { "/" }).ok_or_else(wrong)?;
            let (name, tail) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            steps.push(Step { deep, name: local(name)? });
            rest = tail;
        }
        Ok(XmlPath { text: text.into(), steps, attribute })
    }

    fn elements<'d, 'a>(&self, tree: &'d roxmltree::Document<'a>) -> Vec<Node<'d, 'a>> {
        let mut nodes = vec![tree.root()];
        for step in &self.steps {
            let named = |node: &Node| node.is_element() && (step.name == "*" || node.tag_name().name() == step.name);
            let (mut next, mut searched_to) = (Vec::new(), 0);
            for node in nodes {
                if !step.deep {
                    next.extend(node.children().filter(named));
                } else if node.range().start >= searched_to {
                    searched_to = node.range().end;
                    next.extend(node.descendants().skip(1).filter(named));
                }
            }
            next.sort();
            nodes = next;
        }
        nodes
    }

    fn attribute_of<'d, 'a>(name: &str, node: Node<'d, 'a>) -> Option<roxmltree::Attribute<'d, 'a>> {
        node.attributes().find(|attribute| attribute.name() == name)
    }

    /// The trimmed text of each selected node. `None` if the document is not XML.
    pub fn values(&self, document: &Document) -> Option<Vec<String>> {
        let value = |node: Node| match &self.attribute {
            Some(name) => Self::attribute_of(name, node).map(|attribute| attribute.value().trim().to_owned()),
            None => {
                let text: String = node.children().filter(Node::is_text).filter_map(|child| child.text()).collect();
                Some(text.trim().to_owned())
            }
        };
        Some(self.elements(document.xml()?).into_iter().filter_map(value).collect())
    }

    /// The edits to the document's text that make `value` the content of each selected node.
    pub(crate) fn edits(&self, document: &Document, value: &str) -> Vec<(Range<usize>, String)> {
        let Some(tree) = document.xml() else { return Vec::new() };
        let value = escape(value);
        let edit = |node: Node| {
            if let Some(name) = &self.attribute {
                return Some((Self::attribute_of(name, node)?.range_value(), value.clone()));
            }
            let Range { start, end } = node.range();
            let source = &document.text()[start..end];
            let tag_end = Tokenizer::from(source).find_map(|token| match token {
                Ok(Token::ElementEnd { span, .. }) => Some(span.end()),
                _ => None,
            })?;
            if tag_end < source.len() {
                return Some((start + tag_end..start + source.rfind("</")?, value.clone()));
            }
            let name = source[1..].split(|c: char| c.is_whitespace() || c == '/').next()?;
            Some((end - "/>".len()..end, format!(">{value}</{name}>")))
        };
        self.elements(tree).into_iter().filter_map(edit).collect()
    }
}

impl fmt::Display for XmlPath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Escapes text for an element's content or an attribute's value.
pub(crate) fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").replace('\'', "&apos;")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(path: &str, xml: &str) -> Option<Vec<String>> {
        XmlPath::parse(path).unwrap().values(&Document::new(xml))
    }

    #[test]
    fn paths_ignore_namespaces() {
        let xml = r#"<s:a xmlns:s="urn:s"><s:b k="v"> 1 </s:b><c><b><![CDATA[2]]></b></c></s:a>"#;
        assert_eq!(values("/a/b", xml).unwrap(), ["1"]);
        assert_eq!(values("//b", xml).unwrap(), ["1", "2"]);
        assert_eq!(values("/x:a/*/b", xml).unwrap(), ["2"]);
        assert_eq!(values("//*//b", xml).unwrap(), ["1", "2"]);
        assert_eq!(values("//b/@k", xml).unwrap(), ["v"]);
        assert!(values("/b", xml).unwrap().is_empty());
    }

    #[test]
    fn entities_are_never_expanded() {
        assert_eq!(values("/a", r#"<!DOCTYPE a [<!ENTITY e "boom">]><a>&e;</a>"#), None);
    }

    #[test]
    fn documents_past_a_limit_are_not_read() {
        let nested = |depth| format!("{}{}", "<a>".repeat(depth), "</a>".repeat(depth));
        assert!(values("/a", &nested(MAX_DEPTH)).is_some());
        assert!(values("/a", &nested(MAX_DEPTH + 1)).is_none());
        let wide = |count| format!("<a {}/>", (0..count).map(|n| format!("k{n}='' ")).collect::<String>());
        assert!(values("/a", &wide(MAX_ATTRIBUTES)).is_some());
        assert!(values("/a", &wide(MAX_ATTRIBUTES + 1)).is_none());
        let spaced = |count| (0..count).map(|n| format!("xmlns:n{n}='u' ")).collect::<String>();
        let in_scope = |inner| format!("<a {}><b {1}/><b {1}/></a>", spaced(MAX_NAMESPACES - 9), spaced(inner));
        assert!(values("/a", &in_scope(9)).is_some() && values("/a", &in_scope(10)).is_none());
    }

    #[test]
    fn senseless_paths_are_refused() {
        for text in ["", "a", "/", "/a/", "///a", "/a[1]", "/@b"] {
            assert!(XmlPath::parse(text).is_err(), "{text}");
        }
    }
}
