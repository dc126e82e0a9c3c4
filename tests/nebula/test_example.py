"""The example job, as it ships, on the sample data."""

from contextlib import closing

from devtools.sample_connections import EXAMPLE_JOBS
from include import sample_data
from tests.nebula.jobs import counts, findings

JOB = EXAMPLE_JOBS / "product_brand.yaml"


def test_a_relation_table_becomes_a_graph(haulage, graph, new_database, mysql_server):
    shop = new_database("shop", mysql_server)
    with closing(shop.connect()) as connection:
        sample_data.load(connection, "%s")
    edges = sorted(
        (f"sku:{s}", f"brand:{b}") for s, b in shop.rows("SELECT sku_id, brand_id FROM product_brand")
    )
    skus, brands = (set(ends) for ends in zip(*edges, strict=True))
    sizes = [len(skus), len(brands), len(edges)]

    first = haulage.run(JOB)

    assert counts(first) == [(size, 0, 0) for size in sizes]
    assert findings(first) == [{"rows in the target": size} for size in sizes]
    assert graph.walks("made_by", skus) == graph.walks("made_by", brands, "REVERSELY") == edges

    vertex_writes = len(graph.front.sent("INSERT VERTEX"))
    assert counts(haulage.run(JOB)) == [(0, 0, size) for size in sizes]
    assert len(graph.front.sent("INSERT VERTEX")) == vertex_writes

    graph.front.requests.clear()
    assert findings(haulage.verify(JOB))[2]["edges with a missing end"] == 0
    assert not graph.front.sent("INSERT")
