//! PDFs as Chromium and ReportLab write them.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

pub fn with_pdfs(world: World) -> World {
    let script = checkout().join("tests/counterparts/pdfs.py");
    assert!(
        counterpart("python")
            .arg(script)
            .current_dir(world.workspace())
            .status()
            .unwrap()
            .success()
    );
    world
}

fn read(world: &World, name: &str, pages: Option<&str>) -> Called {
    world.call("pdf", json!({ "pdf": name, "pages": pages.unwrap_or("1-") }))
}

/// The text of the PDF that Chromium makes of `html`.
fn printed(world: &World, html: String) -> String {
    world.write("page.html", html);
    let mut chromium = counterpart("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        "--disable-component-update",
        "--no-pdf-header-footer",
    ]);
    chromium.arg(format!("--user-data-dir={}", world.root().join("browser").display()));
    chromium
        .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
        .args(["--print-to-pdf=page.pdf", "page.html"]);
    assert!(chromium.current_dir(world.workspace()).output().unwrap().status.success());
    read(world, "page.pdf", None).output().to_owned()
}

#[test]
fn hebrew_and_arabic_come_in_the_order_in_which_they_are_read() {
    let lines = [
        ("rtl", "הסוס אוכל 12.5 קילו (בערך) של Timothy hay ביום."),
        ("rtl", "الحصان لا يأكل إلا 250 غراما من الشعير."),
        ("rtl", "הַסּוּס אוֹכֵל"),
        ("ltr", "The word סוס קטן means a small horse."),
    ];
    let html = lines.map(|(direction, line)| format!("<p dir={direction}>{line}")).concat();
    let text = printed(&World::new(), format!("<meta charset=utf-8>{html}"));
    assert_has(&text, &lines.map(|(_, line)| line));
}

#[test]
fn a_printed_page_keeps_its_words_columns_and_rows() {
    let world = World::new();
    let column =
        |side: &str| format!("<p>{}</p>", format!("The {side} stall is swept at five. ").repeat(6));
    let text = printed(
        &world,
        format!(
            "<meta charset=utf-8><h1>Office affinity</h1><p>Größe, déjà vu, сено, AVATAR.</p>
         <div style='columns:2;text-align:justify'>{}{}</div>
         <table cellpadding=30><tr><td>Oats<td>12.50<tr><td>Hay<td>3.00</table>",
            column("left"),
            column("right"),
        ),
    );
    assert_has(
        &text,
        &[
            "page 1 of 1",
            "Office affinity\n",
            "Größe, déjà vu, сено, AVATAR.",
            "Oats\t12.50",
            "Hay\t3.00",
        ],
    );
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    assert_has(
        &words,
        &[&("The left stall is swept at five. ".repeat(6)
            + &"The right stall is swept at five. ".repeat(6))],
    );
    world.call("read", json!({ "path": "page.pdf" })).assert_refused(&["`pdf` tool"]);
}

#[test]
fn one_that_is_cut_short_is_refused_and_one_with_more_behind_its_end_is_read() {
    let world = World::new();
    let text = printed(&world, "<h1>Prices</h1><p>Oats cost 12 €.".into());
    assert_has(&text, &["Oats cost 12 €."]);
    let whole = std::fs::read(world.workspace().join("page.pdf")).unwrap();
    for percent in [30, 60, 94] {
        world.write("page.pdf", &whole[..whole.len() * percent / 100]);
        read(&world, "page.pdf", None).assert_refused(&["its end is missing"]);
    }
    world.write("page.pdf", [whole, vec![0; 4_096]].concat());
    assert_has(read(&world, "page.pdf", None).output(), &["Oats cost 12 €."]);
}

#[test]
fn long_locked_scanned_and_broken_ones() {
    let world = with_pdfs(World::new());
    let start = read(&world, "long.pdf", None).output().to_owned();
    assert_has(&start, &["Stall 1 costs 12 € a day.", "page 20 of 25", "from page 21 on"]);
    assert_lacks(&start, "Stall 21");
    let end = read(&world, "long.pdf", Some("24-99, 2")).output().to_owned();
    assert_eq!((end.matches("Stall").count(), end.contains("Not yet read")), (3, false));
    read(&world, "long.pdf", Some("26")).assert_refused(&["it has 25 pages"]);
    read(&world, "long.pdf", Some("0-x")).assert_refused(&["1-5,8"]);
    assert_has(read(&world, "japanese.pdf", None).output(), &["馬に干し草をやる"]);
    read(&world, "locked.pdf", None).assert_refused(&["`password`"]);
    assert_has(
        world.call("pdf", json!({ "pdf": "locked.pdf", "password": "sesame" })).output(),
        &["Stall 1"],
    );

    world.write("broken.pdf", b"%PDF-1.7\n\0\0\0 nothing more");
    world.write("text.pdf", "Only text.");
    world.write("huge.pdf", vec![b'%'; 11 << 20]);
    for (name, cause) in [
        ("broken", "damaged"),
        ("text", "no PDF"),
        ("huge", "pdfMaxMb"),
        ("bomb", "pluginMemoryMib"),
        ("../home/a", "workspace"),
    ] {
        read(&world, &format!("{name}.pdf"), None).assert_refused(&[cause]);
    }

    assert_has(read(&world, "scan.pdf", None).output(), &["page 5 of 7", "from page 6 on"]);
    let body = world.model.last_body();
    let encoded = body.rsplit("data:image/jpeg;base64,").next().unwrap().split('"').next().unwrap();
    let page =
        image::load_from_memory(&BASE64_STANDARD.decode(encoded).unwrap()).unwrap().into_luma8();
    assert!(page.height() == 1_600 && page[(100, 800)][0] < 10 && page[(1_000, 800)][0] > 245);

    let world = blind(world).with_defaults(json!({ "imageModel": "eyes/m" }));
    world.site.answers(|_| say("Half of it is black."));
    assert_has(read(&world, "scan.pdf", Some("1")).output(), &["Half of it is black."]);
    let world = world.with_defaults(json!({ "pdfModel": "eyez/m" }));
    assert_has(&world.headstall(&["doctor"]).stdout, &["pdfModel: ", "eyez"]);
    let world = world.with_defaults(json!({ "pdfModel": "eyes/m" }));
    let asked =
        world.call("pdf", json!({ "pdfs": ["long.pdf"], "prompt": "What does a stall cost?" }));
    assert_has(asked.output(), &["Half of it is black.", "from page 21 on"]);
    assert_has(&world.site.last_body(), &["Stall 20 costs", "What does a stall cost?"]);
}
