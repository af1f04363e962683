//! What models say that a program must act on: a contract, three drafts of one, or a letter.

use loopyard_looparena::{
    Action, Contract,
    questions::{drafts_in, letter_in},
};

pub(crate) fn read(input: &[u8]) {
    let reply = String::from_utf8_lossy(input);

    let contracts = Contract::parse(&reply).into_iter().chain(drafts_in(&reply).into_iter().flatten());
    for contract in contracts {
        assert_eq!(contract.assignment().is_none(), contract.action == Action::Stop);
        assert_eq!(Contract::parse(&contract.to_json()), Ok(contract));
    }

    if let Some(letter) = letter_in(&reply) {
        assert_eq!(letter_in(&format!("Answer: {letter}")), Some(letter));
    }
}
