//! Every relative link and anchor in the README, the changelog and the manual leads somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{BrokenLink, Event, LinkType, Options, Parser, Tag, TagEnd};

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap_or_default();
    let (mut anchors, mut heading) = (Vec::new(), String::new());
    for event in Parser::new(&text) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(words) | Event::Code(words) => heading += &words,
            Event::End(TagEnd::Heading(_)) => {
                let mut plain = heading.to_lowercase().replace(' ', "-");
                plain.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
                let numbered = (1..).map(|repeat| format!("{plain}-{repeat}"));
                let free =
                    [plain.clone()].into_iter().chain(numbered).find(|it| !anchors.contains(it));
                anchors.extend(free);
            }
            _ => {}
        }
    }
    anchors
}

/// The targets of a page's links and images that lead nowhere.
fn broken_links(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    // `[words]` alone is as likely to be prose, but `[words][label]` needs its definition.
    let undefined = |link: BrokenLink| {
        (link.link_type != LinkType::Shortcut)
            .then(|| (format!("[{}]", link.reference).into(), "".into()))
    };
    let events =
        Parser::new_with_broken_link_callback(&text, Options::ENABLE_TABLES, Some(undefined));
    let targets = events.filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url),
        _ => None,
    });
    let resolves = |target: &str| {
        let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
        let file = if file.is_empty() { page.into() } else { page.with_file_name("").join(file) };
        file.exists() && (anchor.is_empty() || anchors(&file).iter().any(|it| it == anchor))
    };
    targets.filter(|it| !it.contains("://") && !resolves(it)).map(String::from).collect()
}

#[test]
fn every_link_resolves() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let manual = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut pages: Vec<PathBuf> =
        manual.filter(|path| path.extension().is_some_and(|it| it == "md")).collect();
    assert!(!pages.is_empty());
    pages.extend(["README.md", "CHANGELOG.md"].map(|name| root.join(name)));
    let mut broken: Vec<_> = pages.iter().map(|page| (page, broken_links(page))).collect();
    broken.retain(|(_, targets)| !targets.is_empty());
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn each_kind_of_broken_link_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("page.md");
    fs::write(folder.path().join("other.md"), "# A `b`, c\n# A b c\n```sh\n# code\n```").unwrap();
    let text = "# Top\n[a](#top) [b](other.md#a-b-c) [c](other.md#a-b-c-1) `[d](code.md)` [e]\n\
        [f](#gone) [g](other.md#code) ![h](gone.png) [i][label]\n\n| j |\n|---|\n| [k](gone.md) |";
    fs::write(&page, text).unwrap();
    assert_eq!(broken_links(&page), ["#gone", "other.md#code", "gone.png", "[label]", "gone.md"]);
}
