use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Class {
    First,
    Second,
}

impl Enum for Class {
    const CHOICES: &[(&str, Self)] = &[("first", Class::First), ("second", Class::Second)];
}

static WEIGHT: Param<u32> = Param::new("post_dove_weight", 5, "").aliases(&["weight"]);
static CLASS: Param<Class> = Param::new("post_dove_class", Class::Second, "");
static URGENT: Param<bool> = Param::new("post_dove_urgent", false, "");
static STOPS: Param<List> = Param::new("post_dove_stops", List("a,b"), "");
static DOVE: Component =
    Component::new("post", "dove", 50, "").aliases(&["pigeon"]).params(&[&WEIGHT, &CLASS, &URGENT, &STOPS]);
static HORSE: Component = Component::new("post", "horse", 60, "");
static HAND: Component = Component::new("post", "hand", 10, "").always();

fn settings(name: &str, text: &str) -> rmpi_base::Result<Settings> {
    Settings::from_pairs(&Registry::new(&[&DOVE, &HORSE, &HAND]), &[(name, text)])
}

#[test]
fn numbers_in_every_form() {
    let weight = |text| settings("WEIGHT", text).ok().map(|settings| settings.get(&WEIGHT));
    for (text, number) in
        [("0", 0), (" 12 ", 12), ("010", 8), ("0x1B", 27), ("4k", 4096), ("2 MiB", 2 << 20), ("3GB", 3 << 30)]
    {
        assert_eq!(weight(text), Some(number), "{text}");
    }
    for text in ["", "k", "-1", "4g", "1.5", "09", "12x", "99999999999999999999", "9999999999g"] {
        assert_eq!(weight(text), None, "{text}");
    }
}

#[test]
fn other_kinds_and_their_defaults() {
    let defaults = Settings::default();
    assert_eq!((defaults.get(&CLASS), defaults.get(&STOPS)), (Class::Second, vec!["a".into(), "b".into()]));
    for text in ["First", "0"] {
        assert_eq!(settings("post_pigeon_class", text).unwrap().get(&CLASS), Class::First);
    }
    assert!(settings("post_dove_class", "2").is_err());
    for (text, on) in [("Enabled", true), ("7", true), ("n", false), ("0", false)] {
        assert_eq!(settings("post_dove_urgent", text).unwrap().get(&URGENT), on);
    }
    assert_eq!(settings("post_dove_stops", " x, ,y").unwrap().get(&STOPS), ["x", "y"]);
    assert_eq!(settings("post_base_verbose", "info").unwrap().verbosity("post"), 40);
}

#[test]
fn lists_filter_and_priorities_order() {
    for (name, text, expected) in [
        ("post", "", "horse dove hand"),
        ("post", "pigeon,horse", "horse dove hand"),
        ("post", "dove", "dove hand"),
        ("post", "^dove,hand", "horse hand"),
        ("post", "^submarine", "horse dove hand"),
        ("post_dove_priority", "70", "dove horse hand"),
        ("post_horse_priority", "-1", "dove hand"),
    ] {
        let names: Vec<_> = settings(name, text).unwrap().select("post").iter().map(|it| it.name).collect();
        assert_eq!(names.join(" "), expected, "{name} = {text}");
    }
}

#[test]
fn random_files_give_settings_or_a_message_with_the_place() {
    let names = ["post", "weight", "post_dove_class", "post_dove_urgent", "wieght", "", "é"];
    let pieces = ["=", " ", "\n", "\r\n", "#", "\"", "^", ",", "dove", "0x", "9", "-", "k", "é", "\u{feff}"];
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..5000 {
        let value: String = (0..random.usize(..6)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let content = format!("{}={value}", names[random.usize(..names.len())]);
        match source::parse_file("f".as_ref(), &content) {
            Err(error) => assert!(error.to_string().starts_with("f:"), "{content:?}"),
            Ok(found) => {
                for it in found {
                    assert!(
                        settings(&it.name, &it.text).err().is_none_or(|error| error.to_string().contains(&it.name))
                    );
                }
            }
        }
    }
}
