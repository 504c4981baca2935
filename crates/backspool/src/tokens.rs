//! Who may use a server. Tokens live in the store, so every server on it agrees at once.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Error, Result, SignedDuration, Store, Timestamp};

/// Kept as it is, since `backspool token` prints it. Whoever can read it can read the store.
const OWNER_SETTING: &str = "owner-token";

/// Followed by the hash of a user's token, which is all that is kept of it.
const USER_PREFIX: &str = "token/";

/// How many characters of that hash name the token in lists.
const ID_LEN: usize = 12;

/// A store's tokens.
#[derive(Clone, Copy)]
pub struct Tokens<'a>(&'a Store);

/// Whom a token stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Bearer {
    /// The store's owner, who may act as any user.
    Owner,
    /// One user.
    User(String),
}

/// What is known of a user's token.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Grant {
    /// Names the token without revealing it.
    pub id: String,
    /// The user that it acts as.
    pub user_id: String,
    /// When it was made.
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// When it stops working, if ever.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
}

/// A token that has just been made. This is the only time that it can be seen.
#[derive(Serialize, ToSchema)]
pub struct NewToken {
    /// The secret.
    pub token: String,
    /// What it allows.
    #[serde(flatten)]
    pub grant: Grant,
}

impl<'a> Tokens<'a> {
    /// The tokens of `store`.
    pub fn of(store: &'a Store) -> Self {
        Self(store)
    }

    /// The owner's token, which is made when it is first asked for.
    pub fn owner(self) -> Result<String> {
        let token = self.0.settings().get_or_set(OWNER_SETTING, new_secret()?.as_bytes())?;
        Ok(String::from_utf8_lossy(&token).into_owned())
    }

    /// Revokes the owner's token. The next call of [`owner`](Self::owner) makes another.
    pub fn revoke_owner(self) -> Result<()> {
        self.0.settings().remove([OWNER_SETTING])
    }

    /// Makes a token that acts as `user`, for `lifetime` or for good.
    pub fn create(self, user: &str, lifetime: Option<SignedDuration>) -> Result<NewToken> {
        let (token, created_at) = (new_secret()?, Timestamp::now());
        let expiry = |lifetime: SignedDuration| {
            let end = created_at.checked_add(lifetime).ok().filter(|_| lifetime.is_positive());
            end.ok_or_else(|| Error::invalid("a token's lifetime must be positive and finite"))
        };
        let (hash, user_id) = (hash(&token), self.0.owner(user)?.name().to_owned());
        let expires_at = lifetime.map(expiry).transpose()?;
        let grant = Grant { id: hash[..ID_LEN].to_owned(), user_id, created_at, expires_at };
        let record = serde_json::to_vec(&grant).expect("a grant serialises");
        self.0.settings().set(&format!("{USER_PREFIX}{hash}"), &record)?;
        Ok(NewToken { token, grant })
    }

    /// Whom `token` stands for, unless it is unknown, revoked or expired.
    pub fn check(self, token: &str) -> Result<Option<Bearer>> {
        let settings = self.0.settings();
        // Hashes compare in constant time.
        let owner = settings.get(OWNER_SETTING)?.map(|owner| blake3::hash(&owner));
        if owner == Some(blake3::hash(token.as_bytes())) {
            return Ok(Some(Bearer::Owner));
        }
        let record = settings.get(&format!("{USER_PREFIX}{}", hash(token)))?;
        let grant = record.as_deref().map(decode).transpose()?;
        Ok(grant.filter(|grant| !grant.has_expired()).map(|grant| Bearer::User(grant.user_id)))
    }

    /// The users' tokens that still work.
    pub fn list(self) -> Result<Vec<Grant>> {
        let mut grants: Vec<Grant> = self.stored()?.into_iter().map(|(_, grant)| grant).collect();
        grants.retain(|grant| !grant.has_expired());
        grants.sort_by_key(|grant| grant.created_at);
        Ok(grants)
    }

    /// Revokes the token that `name` is, or is the id of, or every token of the user `name`.
    pub fn revoke(self, name: &str) -> Result<Vec<Grant>> {
        let hash = hash(name);
        self.remove(|grant| {
            [&grant.id, &grant.user_id].contains(&&name.to_owned()) || grant.id == hash[..ID_LEN]
        })
    }

    /// Forgets the tokens that have expired.
    pub fn forget_expired(self) -> Result<()> {
        self.remove(Grant::has_expired).map(drop)
    }

    fn remove(self, doomed: impl Fn(&Grant) -> bool) -> Result<Vec<Grant>> {
        let (names, grants): (Vec<String>, Vec<Grant>) =
            self.stored()?.into_iter().filter(|(_, grant)| doomed(grant)).unzip();
        self.0.settings().remove(names.iter().map(String::as_str))?;
        Ok(grants)
    }

    fn stored(self) -> Result<Vec<(String, Grant)>> {
        let records = self.0.settings().list(USER_PREFIX)?;
        records.into_iter().map(|(name, record)| Ok((name, decode(&record)?))).collect()
    }
}

impl Grant {
    fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|end| end <= Timestamp::now())
    }
}

fn new_secret() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(std::io::Error::other)?;
    Ok(format!("bsp_{}", hex::encode(bytes)))
}

/// A token is too random to be guessed from a fast hash, so it needs no slow one.
fn hash(token: &str) -> String {
    blake3::hash(token.as_bytes()).to_string()
}

fn decode(record: &[u8]) -> Result<Grant> {
    serde_json::from_slice(record).map_err(|_| Error::damaged("a token's record cannot be read"))
}
