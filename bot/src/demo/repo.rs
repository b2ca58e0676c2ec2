//! The demo's repository: two releases, and one bad commit among the second's.

use std::path::Path;

use git2::{Oid, Repository, Signature, Time};

use super::DEPLOY;

pub struct Release {
    pub name: &'static str,
    pub revision: Oid,
}

const FILES: [(&str, &str); 6] = [
    (
        "test_orders.py",
        r#"import sys
import unittest
from unittest import mock

db = sys.modules["app.db"] = mock.MagicMock()

from app import orders


class OrderTest(unittest.TestCase):
    def test_a_large_order_takes_two_queries(self):
        db.query_one.side_effect = lambda *_: dict(name=None)
        db.query.return_value = [{"product_id": number} for number in range(21)]
        orders.load_order(1)
        self.assertEqual(db.query.call_count + db.query_one.call_count, 2)
"#,
    ),
    ("README.md", "# checkout-service\n\nSimulated by `coroner demo`. Carts, orders and prodcuts.\n"),
    (
        "app/routes.py",
        r#"from app import cart, catalog, orders, web


@web.get("/api/orders/<int:order_id>")
def show_order(order_id):
    return web.cached(f"order:{order_id}", lambda: orders.load_order(order_id))


@web.get("/api/products")
def list_products():
    return catalog.front_page()


@web.post("/api/cart")
def add_to_cart():
    return cart.add(web.user(), web.body())
"#,
    ),
    (
        "app/orders.py",
        r#"from app import db


def load_order(order_id):
    order = db.query_one("SELECT * FROM orders WHERE id = %s", order_id)
    order["items"] = db.query(
        "SELECT i.*, p.name FROM order_items i JOIN products p ON p.id = i.product_id WHERE i.order_id = %s",
        order_id,
    )
    return order
"#,
    ),
    (
        "app/catalog.py",
        r#"from app import db


def front_page():
    rows = db.query("SELECT id, name, price FROM products ORDER BY rank LIMIT 20")
    return {"products": rows}
"#,
    ),
    (
        "app/cart.py",
        r#"from app import db


def add(user, item):
    db.execute("INSERT INTO cart_items VALUES (%s, %s)", user, item["id"])
    return {"message": "Added"}
"#,
    ),
];

/// Each is a message, a file, and a text in it with its replacement.
const CHANGES: [[&str; 4]; 6] = [
    ["Fix a typo in the README", "README.md", "prodcuts", "products"],
    ["Return the page's size with the products", "app/catalog.py", "rows}", "rows, \"count\": len(rows)}"],
    [
        "Simplify order loading",
        "app/orders.py",
        r#"db.query(
        "SELECT i.*, p.name FROM order_items i JOIN products p ON p.id = i.product_id WHERE i.order_id = %s",
        order_id,
    )"#,
        r#"db.query("SELECT * FROM order_items WHERE order_id = %s", order_id)
    for item in order["items"]:
        item["name"] = db.query_one("SELECT name FROM products WHERE id = %s", item["product_id"])["name"]"#,
    ],
    [
        "Document how orders are loaded, and their latency",
        "README.md",
        "products.\n",
        "products.\n\nOrders are cached.\n",
    ],
    ["Sort equally ranked products by name", "app/catalog.py", "ORDER BY rank", "ORDER BY rank, name"],
    ["Reword the cart's confirmation", "app/cart.py", "\"Added\"", "\"Added to your cart\""],
];

pub fn write(folder: &Path) -> anyhow::Result<[Release; 2]> {
    let repo = Repository::init(folder)?;
    std::fs::create_dir_all(folder.join("app"))?;
    for (path, text) in FILES {
        std::fs::write(folder.join(path), text)?;
    }
    let previous = Release { name: "v2.4.0", revision: commit(&repo, "Start the checkout service", 72)? };
    let mut revision = previous.revision;
    for (age, [message, path, old, new]) in (1..=CHANGES.len() as i64).rev().zip(CHANGES) {
        let path = folder.join(path);
        std::fs::write(&path, std::fs::read_to_string(&path)?.replace(old, new))?;
        revision = commit(&repo, message, 4 * age)?;
    }
    let releases = [previous, Release { name: "v2.4.1", revision }];
    for release in &releases {
        repo.tag_lightweight(release.name, &repo.find_object(release.revision, None)?, false)?;
    }
    Ok(releases)
}

fn commit(repo: &Repository, message: &str, hours_before_deploy: i64) -> Result<Oid, git2::Error> {
    let mut index = repo.index()?;
    index.add_all(["*"], git2::IndexAddOption::FORCE, None)?;
    index.write()?;
    let author = Signature::new(
        "Simulated",
        "demo@example.invalid",
        &Time::new(DEPLOY.as_second() - hours_before_deploy * 3600, 0),
    )?;
    let parent = repo.head().and_then(|head| head.peel_to_commit()).ok();
    repo.commit(
        Some("HEAD"),
        &author,
        &author,
        message,
        &repo.find_tree(index.write_tree()?)?,
        &Vec::from_iter(&parent),
    )
}
