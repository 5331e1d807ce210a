//! Prints what every algorithm of a collective would cost: `compare RANKS RANKS_PER_NODE COLLECTIVE BYTES...`.
//! With `default` before the sizes, it prints the default choice only.

use std::error::Error;

use rmpi_coll::Function;
use rmpi_coll_tuned::{Choice, Tuned};
use rmpi_simulator::{Network, Question, lower_bound, predict};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [ranks, per_node, name, sizes @ ..] = &arguments[..] else {
        return Err("usage: compare RANKS RANKS_PER_NODE COLLECTIVE [default] BYTES...".into());
    };
    let network = Network { ranks_per_node: per_node.parse()?, ..Network::default() };
    let function = Function::named(name).ok_or("no such collective")?;
    let only_default = sizes.first().is_some_and(|word| word == "default");
    for bytes in &sizes[usize::from(only_default)..] {
        let question = Question { function, ranks: ranks.parse()?, bytes: bytes.parse()? };
        let show = |module: &Tuned, label: String| match predict(&network, module, question) {
            Ok(it) => {
                println!("{:12.1} us {:9} messages {:5} rounds  {label}", it.seconds() * 1e6, it.messages, it.rounds)
            }
            Err(error) => println!("{label}: {error}"),
        };
        println!("{name} of {bytes} bytes on {ranks} ranks: at least {:.1} us", lower_bound(&network, question) * 1e6);
        let facts = question.facts(&network);
        show(&Tuned::default(), format!("default: {}", Tuned::default().explain(&facts)));
        for choice in Choice::candidates(&facts).into_iter().filter(|_| !only_default) {
            show(&Tuned::default().forcing(choice), choice.to_string());
        }
    }
    Ok(())
}
