//! Files as they really come: compressed, or inside a wrapper.

use std::io::Write;

use engine::{Compression, Document, Job, Outcome, Reading, Reason, Repair, Silver, SilverForm};

use crate::harness::{Buffers, Setup, gzip, tuning};

const ALL: [Compression; 4] = [Compression::Gzip, Compression::Zstd, Compression::Bzip2, Compression::Xz];

fn pack(compression: Compression, bytes: &[u8]) -> Vec<u8> {
    match compression {
        Compression::Gzip => gzip(bytes),
        Compression::Zstd => zstd::encode_all(bytes, 1).unwrap(),
        Compression::Bzip2 => {
            let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
            encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
        }
        Compression::Xz => {
            let mut encoder = lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(0)).unwrap();
            encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
        }
    }
}

/// Silver if it was rewritten, or the reason for rejecting the file.
fn silver_of(input: &[u8]) -> Result<Option<Vec<u8>>, Reason> {
    let (reading, captures) = (Reading::default(), Default::default());
    let job = Job {
        silver: Some(SilverForm::Documents),
        tuning: tuning(300, 2),
        ..Job::new().reading(&reading).captures(&captures)
    };
    match job.run(input, &Buffers).unwrap() {
        Outcome::Rejected(report) => Err(report.reason),
        Outcome::Accepted(accepted) => match accepted.silver.unwrap() {
            Silver::SameAsInput => Ok(None),
            Silver::Written(bytes) => Ok(Some(bytes)),
        },
    }
}

fn numbers(input: &[u8]) -> String {
    let mut numbers = String::new();
    engine::for_each_record(&Reading::default(), input, |record| numbers.extend(record.get("n").unwrap().as_number()))
        .unwrap()
        .unwrap();
    numbers
}

#[test]
fn each_compression_is_read_to_its_last_stream_and_silver_keeps_it() {
    for compression in ALL {
        let clean = [pack(compression, b"{\"n\":1}\n"), pack(compression, b"{\"n\":2}\n")].concat();
        assert_eq!((numbers(&clean).as_str(), silver_of(&clean)), ("12", Ok(None)), "{compression:?}");

        let silver = silver_of(&pack(compression, "{'n': 3}\n".repeat(200).as_bytes())).unwrap().unwrap();
        assert_eq!((Compression::of(&silver), numbers(&silver)), (Some(compression), "3".repeat(200)));
        assert_eq!(silver_of(&silver), Ok(None));
    }
}

#[test]
fn compressed_data_that_is_cut_or_followed_by_other_bytes_is_refused() {
    for compression in ALL {
        let packed = pack(compression, b"{\"n\":1}\n");
        for length in Compression::MAGIC_BYTES..packed.len() {
            let cut = silver_of(&packed[..length]);
            assert!(matches!(cut, Err(Reason::Truncated | Reason::Encoding)), "{compression:?} {length}: {cut:?}");
        }
        assert!(silver_of(&[&packed[..], b"{\"n\":2}\n{\"n\":3}\n"].concat()).is_err(), "{compression:?}");
    }
}

#[test]
fn gzip_inside_gzip_gives_silver_of_one_layer() {
    let members = [gzip(b"{\"n\":1}\n"), gzip(b"{\"n\":2}\n")].concat();
    assert_eq!(Setup::new("").accept(gzip(&members)).silver, "{\"n\":1}\n{\"n\":2}\n");
    Setup::new("").reject(gzip(&gzip(&gzip(&members))), Reason::Limit);
}

#[test]
fn the_limit_on_expansion_counts_through_every_layer() {
    let blanks = pack(Compression::Zstd, &vec![b' '; 1 << 20]).repeat(80);
    for bomb in [gzip(&blanks), blanks] {
        let report = engine::for_each_record(&Reading::default(), &bomb[..], |_| {}).unwrap().unwrap_err();
        assert!(report.errors[0].message.contains("limits.gzip_ratio"), "{report:?}");
    }
}

#[test]
fn a_wrapper_with_one_reading_is_a_counted_repair() {
    for (input, repair) in [
        ("window.archive.notes.part0 = [{\"n\":1}]", Repair::Wrapper),
        ("var pages[\"a\"] =\r\n{\"n\":1};\r\n", Repair::Wrapper),
        ("export default {\"n\":1};", Repair::Wrapper),
        ("jQuery17_1({\"n\":1});\n", Repair::Wrapper),
        ("app.take(\n{\"n\":1}\n)", Repair::Wrapper),
        (")]}',\n{\"n\":1}", Repair::Wrapper),
        ("for (;;);{\"n\":1}", Repair::Wrapper),
        ("```json\r\n{\n\"n\":1\n}\r\n```\r\n", Repair::Wrapper),
        ("\u{1e}{\"n\":1}\n", Repair::RecordSeparator),
        ("{\"n\":1}\r\n\u{1a}", Repair::CtrlZ),
    ] {
        for settings in ["", "datasets.d.reject = 'record'"] {
            let passed = Setup::new(settings).accept(input);
            assert_eq!(passed.silver.replace(['[', ']'], ""), "{\"n\":1}\n", "{input}");
            assert_eq!((passed.stats.repairs.iter().collect(), passed.set_aside), (vec![(repair, 1)], None), "{input}");
        }
        let document = Document::parse(input.into()).unwrap();
        assert_eq!(document.repairs().iter().collect::<Vec<_>>(), [(repair, 1)], "{input}");
    }
}

#[test]
fn a_wrapper_with_another_reading_is_refused() {
    for (input, reason) in [
        ("a = {\"n\":1};\nb = {\"n\":2};", Reason::Syntax),
        ("a = {\"n\":1}\n{\"n\":2}\n{\"n\":3}", Reason::Syntax),
        ("a = [1].concat(b)", Reason::Syntax),
        ("f({\"n\":1}, {\"n\":2})", Reason::Syntax),
        ("f({\"n\":1}", Reason::Truncated),
        ("OrderedDict([('n', 1), ('m', 2)])", Reason::Syntax),
        ("```\n{\"n\":1}\n", Reason::Truncated),
        ("```\n{\"n\":1}\n```\n{\"n\":2}", Reason::Syntax),
        ("Here it is:\n```\n{\"n\":1}\n```", Reason::Syntax),
        ("{\"n\":1}\u{1a}{\"n\":2}", Reason::Syntax),
    ] {
        Setup::new("").reject(input, reason);
        assert_eq!(Document::parse(input.into()).err().map(|report| report.reason), Some(reason), "{input}");
    }
    Setup::new("datasets.d.reject = 'record'").reject("a = {\"n\":1}\na = {\"n\":2}\n", Reason::Syntax);
}
