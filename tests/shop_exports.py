"""One simulated shop's sales, as the exports of many systems and languages."""

import random
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from sales_files import make_workbook

PRICES = [10.25 + 7 * item for item in range(9)]


def simulate_lines():
    """Yield the lines of 100 orders, of which every tenth is void. The attributes are the row templates' fields."""
    rng = random.Random(0)
    for order_index in range(100):
        customer_id = 100 + rng.randrange(25)
        timestamp = datetime(2024, 1, 1, 12, tzinfo=UTC) + timedelta(order_index)
        items = [(rng.randrange(len(PRICES)), rng.choice([1, 1, 2, 3])) for _ in range(1 + order_index % 2)]
        total = sum(quantity * PRICES[item] for item, quantity in items)
        for line_index, (item, quantity) in enumerate(items):
            yield SimpleNamespace(
                order=500 + order_index,
                customer=customer_id,
                day=timestamp.date(),
                unix_time=int(timestamp.timestamp()),
                item=item,
                quantity=quantity,
                price=PRICES[item],
                net=quantity * PRICES[item],
                total=total,
                cost=round(0.7 * PRICES[item], 2),
                total_after_fee=round(total - round(0.7 * PRICES[item], 2), 2),
                line_cost=round(0.7 * quantity * PRICES[item], 2),
                discounted_total=total - order_index % 3 * 2.5,
                shipping=order_index % 3 * 2.5,
                is_first=line_index == 0,
                is_void=order_index % 10 == 0,
            )


LINES = list(simulate_lines())
TOTAL_AMOUNT = sum(line.net for line in LINES)
VALID_AMOUNT = sum(line.net for line in LINES if not line.is_void)
CUSTOMER_IDS = {str(line.customer) for line in LINES}
VOID_CUSTOMER_IDS = {str(line.customer) for line in LINES if line.is_void}


def build_csv(header, row_template, continuation_template=None, statuses=("", "")):
    """Format `LINES` as an export.

    Args:
        header: The header row.
        row_template: Formats an order's first line.
        continuation_template: Formats its other lines. The default is `row_template`, and "" omits them.
        statuses: The field `status` of a valid order and of a void one.
    """
    if continuation_template is None:
        continuation_template = row_template
    valid_status, void_status = statuses
    rows = [header]
    for line in LINES:
        template = row_template if line.is_first else continuation_template
        if template:
            rows.append(template.format(**vars(line), status=void_status if line.is_void else valid_status))
    return "\n".join(rows) + "\n"


def split_rows(text):
    return [line.split(",") for line in text.splitlines()]


STANDARD_ROW = "{customer},{day},{item},{quantity},{cost},{net},{shipping},{status}"
ORDER_ITEMS = build_csv("order_id,sku,ship_date,quantity,price", "o{order},p{item},2025-01-01,{quantity},{price}")
ORDERS = build_csv(
    "id,customer_id,status,created_at,total", "o{order},k{order},{status},{day},{total}", "", ("paid", "canceled")
)
PEOPLE = build_csv("customer_id,email,status,created_at", "k{order},m{customer}@shop.example,active,2020-01-01", "")
# By description: the files, and the amount that the ledger must keep.
EXPORTS = {
    "Portuguese": (
        build_csv(
            "Cliente,Data,Produto,Qtde,Valor Custo,Valor Total,Frete,Situação",
            STANDARD_ROW,
            statuses=("Entregue", "Cancelado"),
        ).encode("cp1252"),
        VALID_AMOUNT,
    ),
    "Italian": (
        build_csv(
            "Codice cliente,Data ordine,Articolo,Quantità,Costo,Importo,Spedizione,Stato",
            STANDARD_ROW,
            statuses=("Spedito", "Annullato"),
        ),
        VALID_AMOUNT,
    ),
    "Korean": (
        build_csv(
            "회원번호,주문일자,상품코드,수량,원가,결제금액,배송비,주문상태",
            STANDARD_ROW,
            statuses=("배송완료", "주문취소"),
        ).encode("cp949"),
        VALID_AMOUNT,
    ),
    "Chinese": (
        build_csv("會員卡號,銷售日期,商品名稱,數量,成本,銷售金額,運費,備註", STANDARD_ROW).encode("big5"),
        TOTAL_AMOUNT,
    ),
    "Russian": (
        build_csv(
            "Клиент,Дата,Товар,Кол-во,Себестоимость,Сумма,Доставка,Статус",
            STANDARD_ROW,
            statuses=("Оплачен", "Отменён"),
        ).encode("koi8-r"),
        VALID_AMOUNT,
    ),
    "Turkish": (
        build_csv(
            "MÜŞTERİ NO,TARİH,ÜRÜN,MİKTAR,MALİYET,TUTAR,KARGO,DURUM", STANDARD_ROW, statuses=("Tamamlandı", "İptal")
        ).encode("cp1254"),
        VALID_AMOUNT,
    ),
    "a total under an unknown header": (
        build_csv("card,date,qty,price,wartość,cost", "{customer},{day},{quantity},{price},{net},{cost}"),
        TOTAL_AMOUNT,
    ),
    "an order's total on each line": (
        build_csv("card,date,order,sku,total", "{customer},{day},{order},{item},{total}"),
        TOTAL_AMOUNT,
    ),
    "a gross amount and its discount": (
        build_csv("card,date,qty,unit price,amount,discount amount", "{customer},{day},{quantity},{price},{net},1"),
        TOTAL_AMOUNT - len(LINES),
    ),
    "an order's refund on each line": (
        build_csv("card,date,order,amount,refunded amount", "{customer},{day},{order},{net},{shipping}"),
        TOTAL_AMOUNT - sum(line.shipping for line in LINES if line.is_first),
    ),
    "a total with its tax": (build_csv("card,date,Tax,Total incl. tax", "{customer},{day},{cost},{net}"), TOTAL_AMOUNT),
    "a flag for refunds": (build_csv("card,date,net,Refunded", "{customer},{day},{net},{is_void}"), VALID_AMOUNT),
    "two statuses": (
        build_csv(
            "card,date,net,order status,payment status",
            "{customer},{day},{net},shipped,{status}",
            statuses=("paid", "refunded"),
        ),
        VALID_AMOUNT,
    ),
    "an id for each order beside an address": (
        build_csv("customer_id,email,date,total", "k{order},m{customer}@shop.example,{day},{net}"),
        TOTAL_AMOUNT,
    ),
    "an event log": (
        build_csv(
            "visitorid,user id,ts,event,price",
            "9,{customer},{unix_time}000,{status},{net}",
            statuses=("transaction", "view"),
        ),
        VALID_AMOUNT,
    ),
    "receipts, items and payments": (
        build_csv(
            "card,date,row,amount",
            "{customer},{day},Header,{total}\n{customer},{day},Item,{net}\n{customer},{day},Tender,{total}",
            "{customer},{day},Item,{net}",
        ),
        TOTAL_AMOUNT,
    ),
    "WooCommerce": (
        build_csv(
            "Date,Order #,N. Revenue (formatted),Status,Customer,Customer type,Items sold,Net Sales",
            "{day} 10:00:00,{order},$1,{status},Name {customer},new,{quantity},{total}",
            "",
            ("completed", "pending"),
        ),
        VALID_AMOUNT,
    ),
    "Square": (
        build_csv(
            "Date,Item,Qty,Gross Sales,Net Sales,Tax,Transaction ID,Event Type,Location,Customer ID",
            "{day},Tea {item},{quantity},$99.00,${net},$1.00,T{order},Payment,Main,C{customer}",
        )
        + "2024-03-01,Tea 1,-1,-$9.00,-$7.00,$0.00,T1,Refund,Main,C101\n",
        TOTAL_AMOUNT - 7,
    ),
    "Stripe, with guests": (
        build_csv(
            "id,Created date (UTC),Amount,Amount Refunded,Currency,Fee,Status,Customer ID,Customer Email",
            "ch_{order},{day} 10:00,{total},0.00,usd,1.5,{status},,m{customer}@shop.example",
            "",
            ("Paid", "requires_payment_method"),
        ),
        VALID_AMOUNT,
    ),
    "Etsy's items": (
        build_csv(
            "Sale Date,Item Name,Buyer,Quantity,Price,Coupon Code,Discount Amount,Item Total,Transaction ID,Order ID",
            "{day:%m/%d/%y},Mug {item},b{customer},{quantity},{price},X,1,{net},7{order},{order}",
            "{day:%m/%d/%y},Mug {item},b{customer},{quantity},{price},,0,{net},8{order},{order}",
        ),
        TOTAL_AMOUNT - 100,
    ),
    "Etsy's orders": (
        build_csv(
            "Sale Date,Order ID,Buyer User ID,Order Value,Discount Amount,Shipping,Order Total,Status",
            "{day:%m/%d/%y},{order},b{customer},{total},2,{shipping},999,",
            "",
        ),
        TOTAL_AMOUNT - 200,
    ),
    "Lightspeed": (
        build_csv(
            "Date,Receipt Number,Line Type,Customer Code,Quantity,Subtotal,Total,Status,Sku",
            "{day},{order},Sale,L{customer},1,{total},999,{status},\n"
            "{day},{order},Sale Line,L{customer},{quantity},{net},999,{status},S{item}",
            "{day},{order},Sale Line,L{customer},{quantity},{net},999,{status},S{item}",
            ("LAYBY_CLOSED", "SAVED"),
        )
        + "2024-02-01,9,Sale Line,WALKIN,1,5,5,CLOSED,S1\n",
        VALID_AMOUNT + 5,
    ),
    "Odoo's lines": (
        build_csv(
            "Order Reference,Order Date,Customer,Status,Total,"
            "Order Lines/Product,Order Lines/Quantity,Order Lines/Subtotal",
            "S{order},{day},Name {customer},{status},999,Desk {item},{quantity},{net}",
            ",,,,,Desk {item},{quantity},{net}",
            ("Sales Order", "Quotation"),
        ),
        VALID_AMOUNT,
    ),
    "Odoo's orders": (
        build_csv(
            "Order Reference,Creation Date,Customer,Salesperson,Total,Status",
            "S{order},{day},Name {customer},Kim,{total},{status}",
            "",
            ("Sales Order", "Cancelled"),
        ),
        VALID_AMOUNT,
    ),
    "a line total, a price and a quantity under unknown headers": (
        build_csv("card,date,ilość,cena,wartość", "{customer},{day},{quantity},{price},{net}"),
        TOTAL_AMOUNT,
    ),
    "a weight that is a product of the quantity": (
        build_csv("card,date,qty,unit price,kg,line kg", "{customer},{day},{quantity},{price},{cost},{line_cost}"),
        TOTAL_AMOUNT,
    ),
    "receipts and orders, which are both sales": (
        build_csv("card,date,net,document", "{customer},{day},{net},{status}", statuses=("Receipt", "Order")),
        TOTAL_AMOUNT,
    ),
    "the page from which an order came": (
        build_csv("card,date,net,source", "{customer},{day},{net},{status}", statuses=("cart", "product")),
        TOTAL_AMOUNT,
    ),
    "a refund that is paid by transfer": (
        build_csv("card,date,net,Payment method", "{customer},{day},{net},Cash") + "101,2024-03-01,-7,Bank transfer\n",
        TOTAL_AMOUNT - 7,
    ),
    "an amount that is one item's price": (
        build_csv("card,date,qty,amount,razem", "{customer},{day},{quantity},{price},{net}"),
        TOTAL_AMOUNT,
    ),
    "money under a compound header": (build_csv("card,date,purchase_sum", "{customer},{day},{net}"), TOTAL_AMOUNT),
    "money under a header that spells an excluded word": (
        build_csv("card,date,Item Subtotal", "{customer},{day},{net}"),
        TOTAL_AMOUNT,
    ),
    "a cancellation under an unknown header": (
        build_csv("card,date,net,etap", "{customer},{day},{net},{status}", statuses=("paid", "Cancelled")),
        VALID_AMOUNT,
    ),
    "continuation lines under an unknown order header": (
        build_csv(
            "zamówienie,card,date,total,sztuk,qty,cena",
            "{order},{customer},{day},{total},p{item},{quantity},{price}",
            "{order},,,,p{item},{quantity},{price}",
        ),
        TOTAL_AMOUNT,
    ),
    "an order's discount that only its total shows": (
        build_csv(
            "order,card,date,line total,rabat,grand total",
            "{order},{customer},{day},{net},{shipping},{discounted_total}",
        ),
        TOTAL_AMOUNT - sum(line.shipping for line in LINES if line.is_first),
    ),
    "a payment account": (
        build_csv(
            "Date,Type,Status,Gross,Fee,Net,Email",
            "{day},Website Payment,Completed,{total},-{cost},{total_after_fee},m{customer}@shop.example",
            "{day},General Withdrawal,Completed,-90,0,-90,m101@shop.example",
        )
        + "2024-03-01,Payment Refund,Completed,-7,0,-7,m101@shop.example\n"
        + "2024-03-01,Website Payment,Completed,-30,0,-30,m101@shop.example\n"
        + "2024-03-01,Bank Deposit,Completed,500,0,500,m101@shop.example\n",
        TOTAL_AMOUNT - 7,
    ),
    "Stripe, in several currencies": (
        build_csv(
            "id,Created (UTC),Amount,Amount Refunded,Currency,Converted Amount,Converted Amount Refunded,"
            "Converted Currency,Status,Customer ID,Customer Email,Dispute Status",
            "ch_{order},{day},999,0,c{item},{total},0,usd,Paid,cus_{customer},,{status}",
            "",
            ("", "lost"),
        ),
        VALID_AMOUNT,
    ),
    "Stripe, with some guests and some accounts without an address": (
        build_csv(
            "id,Created (UTC),Amount,Amount Refunded,Currency,Status,Customer ID,Customer Email",
            "a{order},{day},{net},0,usd,Paid,cus_{customer},m{customer}@shop.example",
            "b{order},{day},{net},0,usd,Paid,,m{customer}@shop.example",
        )
        .replace("cus_101,m101@shop.example", "cus_101,")
        .replace(",m101@shop.example", "cus_101,"),
        TOTAL_AMOUNT,
    ),
    "Lightspeed, with invoice numbers": (
        build_csv(
            "Date,Invoice Number,Line type,Customer code,Quantity,Total (Tax inclusive),SKU",
            "{day},{order},Sale,L{customer},1,{total},\n{day},{order},Sale Line,L{customer},{quantity},{net},S{item}",
            "{day},{order},Sale Line,L{customer},{quantity},{net},S{item}",
        ),
        TOTAL_AMOUNT,
    ),
    "an extra table of payments": (
        {
            "sales.csv": build_csv("order_id,card,date,amount", "{order},{customer},{day},{total}", ""),
            "b.csv": build_csv("order_id,date,amount,method", "{order},{day},{net},card {is_first}"),
        },
        TOTAL_AMOUNT,
    ),
    "three tables": ({"items.csv": ORDER_ITEMS, "orders.csv": ORDERS, "people.csv": PEOPLE}, VALID_AMOUNT),
    "three tables in a directory": (
        {"all/items.csv": ORDER_ITEMS, "all/orders.csv": ORDERS, "all/people.csv": PEOPLE},
        VALID_AMOUNT,
    ),
    "three sheets": (
        make_workbook(Orders=split_rows(ORDERS), People=split_rows(PEOPLE), **{"Order items": split_rows(ORDER_ITEMS)}),
        VALID_AMOUNT,
    ),
    "prices in the product table": (
        {
            "sales.csv": build_csv("card,date,sku,qty", "{customer},{day},{item},{quantity}"),
            "goods.csv": "sku,name,price\n" + "".join(f"{item},Tea,{price}\n" for item, price in enumerate(PRICES)),
        },
        TOTAL_AMOUNT,
    ),
}
